# Run at install time, once the program and the library are in place. It copies the libraries that they need, and
# makes them find each other by relative paths. CMake's own means fall short with conda: it resolves libgcc_s to two
# files, and leaves in the search path that the compiler adds.
execute_process(COMMAND ldd ${built_program} OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "=> /[^\n]+ \\(" libraries "${listing}")
list(TRANSFORM libraries REPLACE "^=> (.+) \\($" "\\1")
list(FILTER libraries EXCLUDE REGEX "/(ld-linux[^/]*|lib(regraft|c|dl|m|pthread|rt))\\.so[^/]*$")
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} file)
  file(INSTALL ${file} DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/regraft RENAME ${name} TYPE PROGRAM MESSAGE_NEVER)
endforeach()

find_program(patchelf patchelf HINTS ${tools} REQUIRED)
function(set_search_path file search_path)
  execute_process(COMMAND ${patchelf} --force-rpath --set-rpath ${search_path}
                          $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/${file} COMMAND_ERROR_IS_FATAL ANY)
endfunction()
set_search_path(bin/regraft "$ORIGIN/../lib:$ORIGIN/../lib/regraft")
set_search_path(lib/libregraft.so "$ORIGIN/regraft")

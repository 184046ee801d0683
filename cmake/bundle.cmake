# Run at install time, once the program and the library are in place. It copies the libraries that they need, and
# makes them find each other by relative paths. CMake's own means fall short with conda: it resolves libgcc_s to two
# files, and leaves in the search path that the compiler adds.
cmake_policy(VERSION 3.28)
execute_process(COMMAND ldd ${built_program} OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "=> /[^\n]+ \\(" libraries "${listing}")
list(TRANSFORM libraries REPLACE "^=> (.+) \\($" "\\1")
list(FILTER libraries EXCLUDE REGEX "/(ld-linux[^/]*|lib(regraft|c|dl|m|pthread|rt))\\.so[^/]*$")

find_program(patchelf patchelf HINTS ${tools} REQUIRED)
find_program(strip strip HINTS ${tools} REQUIRED)
set(prefix $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX})
function(run)
  execute_process(COMMAND ${ARGV} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# A process loads one library of each name. With names of their own, ours never share protobuf's descriptor pool with
# another package. The compiler's libraries keep theirs, as there must be only one of each.
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  if(NOT name MATCHES "^lib(stdc|gcc_s)")
    string(REGEX REPLACE "^lib" libregraft_ own_name ${name})
    list(APPEND renames --replace-needed ${name} ${own_name})
    list(APPEND renamed ${own_name})
    set(name ${own_name})
  endif()
  file(REAL_PATH ${library} file)
  file(INSTALL ${file} DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/regraft RENAME ${name} TYPE PROGRAM MESSAGE_NEVER)
  if(NOT name IN_LIST renamed)
    run(${strip} --strip-unneeded ${prefix}/lib/regraft/${name})
  endif()
endforeach()

foreach(name IN LISTS renamed)
  run(${patchelf} --set-soname ${name} ${renames} ${prefix}/lib/regraft/${name})
endforeach()
run(${patchelf} ${renames} ${prefix}/bin/regraft ${prefix}/lib/libregraft.so)
run(${patchelf} --force-rpath --set-rpath "$ORIGIN/../lib:$ORIGIN/../lib/regraft" ${prefix}/bin/regraft)
run(${patchelf} --force-rpath --set-rpath "$ORIGIN/regraft" ${prefix}/lib/libregraft.so)

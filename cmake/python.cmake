# The package `regraft`, complete in the build folder's python/. Python_EXECUTABLE chooses the interpreter.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
# nanobind's sources serve any interpreter, whichever one they were installed for.
foreach(prefix IN LISTS CMAKE_PREFIX_PATH ITEMS $ENV{CMAKE_PREFIX_PATH})
  file(GLOB found ${prefix}/lib/python3*/site-packages/nanobind/cmake)
  list(APPEND nanobind_hints ${found})
endforeach()
find_package(nanobind 2.12 CONFIG REQUIRED HINTS ${nanobind_hints} ${Python_SITELIB}/nanobind/cmake)

set(python_version ${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
set(interpreter ${Python_EXECUTABLE})
if(SKBUILD)
  # A wheel runs with the interpreter that it is installed for, not with the one that built it.
  set(interpreter python${python_version})
  set(REGRAFT_PYTHON_INSTALL_DIR lib/python${python_version}/site-packages)
else()
  set(REGRAFT_PYTHON_INSTALL_DIR lib/python CACHE STRING "The folder for the Python package, within the prefix")
endif()
set(package ${PROJECT_BINARY_DIR}/python/regraft)

file(GLOB module_sources CONFIGURE_DEPENDS apps/python/*.cpp)
nanobind_add_module(regraft_python NB_SUPPRESS_WARNINGS PROTECT_STACK NOSTRIP NB_DOMAIN regraft ${module_sources})
regraft_compile_together(regraft_python)
target_compile_definitions(regraft_python PRIVATE REGRAFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(regraft_python PRIVATE regraft_commands older_libstdcxx)
target_link_options(regraft_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(regraft_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

file(GLOB python_sources CONFIGURE_DEPENDS apps/python/regraft/*.py apps/python/regraft/*.pyi apps/python/regraft/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(source IN LISTS python_sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

# The program hands a .py plugin over to the package.
add_dependencies(regraft_cli regraft_python)
set_property(SOURCE apps/cli/program/hand_over.cpp PROPERTY COMPILE_DEFINITIONS
             REGRAFT_PYTHON_EXECUTABLE="${interpreter}"
             REGRAFT_PYTHON_VERSION="${python_version}"
             REGRAFT_PYTHON_INSTALL_DIR="${REGRAFT_PYTHON_INSTALL_DIR}")

file(RELATIVE_PATH to_libraries /prefix/${REGRAFT_PYTHON_INSTALL_DIR}/regraft /prefix/lib)
set(search_path $ORIGIN/${to_libraries}:$ORIGIN/${to_libraries}/regraft)
set(destination ${REGRAFT_PYTHON_INSTALL_DIR}/regraft)
set(installed "\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${destination}")
if(SKBUILD)
  # pip puts a wheel's data at the prefix, or with --target beside the package.
  string(APPEND search_path :$ORIGIN/../lib:$ORIGIN/../lib/regraft)
  set(destination ${SKBUILD_PLATLIB_DIR}/regraft)
  set(installed ${destination})
endif()
install(TARGETS regraft_python DESTINATION ${destination} COMPONENT python)
install(FILES ${python_sources} DESTINATION ${destination} COMPONENT python)
# As in bundle.cmake, the search path that the compiler adds must go.
find_program(PATCHELF patchelf)
install(CODE "execute_process(COMMAND \"${PATCHELF}\" --force-rpath --set-rpath ${search_path}
                                      \"${installed}/$<TARGET_FILE_NAME:regraft_python>\" COMMAND_ERROR_IS_FATAL ANY)"
        COMPONENT python)

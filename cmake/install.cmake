# `cmake --install` makes a prefix that may be moved:
#   runtime      bin/regraft, lib/libregraft.so, and in lib/regraft all the libraries that they need but glibc
#   development  include/regraft, and the CMake package in lib/cmake/regraft
# The build folder is a CMake package too.
include(CMakePackageConfigHelpers)

install(TARGETS regraft_cli regraft RUNTIME DESTINATION bin COMPONENT runtime LIBRARY DESTINATION lib COMPONENT runtime)
cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH compiler_folder)
install(CODE "set(built_program \"$<TARGET_FILE:regraft_cli>\")\nset(tools \"${compiler_folder}\")"
        SCRIPT cmake/bundle.cmake COMPONENT runtime)

install(TARGETS older_libstdcxx ARCHIVE DESTINATION lib/regraft COMPONENT development)
foreach(header IN LISTS REGRAFT_PUBLIC_HEADERS)
  file(REAL_PATH ${REGRAFT_PUBLIC_INCLUDE_DIR}/regraft/${header} source)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${source} DESTINATION include/regraft/${folder} COMPONENT development)
endforeach()

function(regraft_write_package folder to_prefix include_folder)
  configure_file(cmake/regraftConfig.cmake.in ${folder}/regraftConfig.cmake @ONLY)
  write_basic_package_version_file(${folder}/regraftConfigVersion.cmake COMPATIBILITY SameMinorVersion)
endfunction()
regraft_write_package(${PROJECT_BINARY_DIR} . public)
regraft_write_package(${PROJECT_BINARY_DIR}/package ../../.. include)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION lib/cmake/regraft COMPONENT development)

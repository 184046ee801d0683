# Adds a source folder to libregraft. Each layer has an include root of its own, which holds only its folder, so a
# layer can include nothing but the layers that it USES.
function(regraft_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;LIBRARIES")
  cmake_path(GET folder FILENAME name)
  set(root ${PROJECT_BINARY_DIR}/include/${name})
  cmake_path(APPEND root regraft ${folder} OUTPUT_VARIABLE link)
  cmake_path(GET link PARENT_PATH parent)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${link} SYMBOLIC)

  list(TRANSFORM layer_USES APPEND _headers)
  add_library(${name}_headers INTERFACE)
  target_include_directories(${name}_headers INTERFACE ${root})
  target_link_libraries(${name}_headers INTERFACE ${layer_USES})

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PRIVATE ${name}_headers ${layer_LIBRARIES})
  target_link_libraries(regraft PRIVATE ${name})
  target_link_libraries(regraft INTERFACE ${name}_headers)
endfunction()

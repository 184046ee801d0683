# Compiles the target's sources a few at a time, by folder. The standard headers take most of a small file's time, so
# this makes building and linting about three times faster. Private names must differ within a folder.
function(regraft_compile_together target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP UNITY_BUILD_RELOCATABLE ON)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    math(EXPR batch "(${count_in_${name}} + 0) / 9")
    math(EXPR count_in_${name} "${count_in_${name}} + 1")
    set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${name}_${batch})
  endforeach()
endfunction()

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
  regraft_compile_together(${name})
  target_link_libraries(${name} PRIVATE ${name}_headers ${layer_LIBRARIES})
  target_link_libraries(regraft PRIVATE ${name})
  target_link_libraries(regraft INTERFACE ${name}_headers)
endfunction()

cmake_minimum_required(VERSION 4.0)
project(regraft VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# No fused multiply-add: the same input must give the same bytes on every processor.
add_compile_options(-ffp-contract=off -fno-semantic-interposition)
# GCC sees uninitialized values inside every std::optional once it optimizes.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-maybe-uninitialized)

find_package(ONNX REQUIRED)
find_package(Eigen3 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(mimalloc REQUIRED)
find_package(pugixml REQUIRED)
find_package(libzip REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Threads REQUIRED)
find_path(BOOST_INCLUDE_DIR boost/graph/vf2_sub_graph_iso.hpp REQUIRED)
include_directories(SYSTEM ${BOOST_INCLUDE_DIR})
set(ONNX_LIBRARIES ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)

include(cmake/embed_rules.cmake)
include(cmake/layers.cmake)
include(cmake/onnx_schemas.cmake)
include(cmake/public_headers.cmake)

add_library(older_libstdcxx STATIC packaging/older_libstdcxx.cpp)
set_target_properties(older_libstdcxx PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/regraft)

add_library(regraft SHARED)
target_link_libraries(regraft PRIVATE older_libstdcxx)
target_link_options(regraft PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
                    LINKER:-Bsymbolic-functions LINKER:--as-needed)

regraft_layer(core LIBRARIES ${ONNX_LIBRARIES} Eigen3::Eigen OpenSSL::Crypto Threads::Threads)
# These let the kernels' loops become vector instructions, and change no result.
target_compile_options(core PRIVATE -ftree-vectorize -fno-math-errno -fno-trapping-math)
set_property(SOURCE core/ops/vector/baseline.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON) # It configures Eigen.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_property(SOURCE core/ops/vector/wide_avx2.cpp PROPERTY COMPILE_OPTIONS -mavx2 -mfma)
endif()
regraft_list_onnx_schemas(core/schema/registry.cpp)
regraft_layer(patterns USES core)
regraft_layer(passes USES patterns LIBRARIES nlohmann_json::nlohmann_json)
regraft_embed_rules(passes ${PROJECT_SOURCE_DIR}/passes)
regraft_layer(io USES core LIBRARIES ${ONNX_LIBRARIES} pugixml::pugixml libzip::zip Threads::Threads)
regraft_layer(apps/driver USES passes io LIBRARIES nlohmann_json::nlohmann_json pugixml::pugixml ${CMAKE_DL_LIBS})

# regraft::cli::main, which the program and the Python module share.
file(GLOB command_sources CONFIGURE_DEPENDS apps/cli/*.cpp)
add_library(regraft_commands STATIC ${command_sources})
regraft_compile_together(regraft_commands)
target_include_directories(regraft_commands INTERFACE apps/cli)
target_compile_definitions(regraft_commands PRIVATE REGRAFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(regraft_commands PUBLIC regraft PRIVATE CLI11::CLI11 Threads::Threads)

file(GLOB program_sources CONFIGURE_DEPENDS apps/cli/program/*.cpp)
add_executable(regraft_cli ${program_sources})
set_target_properties(regraft_cli PROPERTIES OUTPUT_NAME regraft)
target_link_libraries(regraft_cli PRIVATE regraft_commands mimalloc)

include(cmake/install.cmake)
include(cmake/python.cmake)
# Installing sets the search paths with patchelf. CMake's own way leaves an empty entry in the built files' path, which
# the loader takes for the current folder.
set_target_properties(regraft_cli regraft_python PROPERTIES
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $<TARGET_FILE_DIR:regraft>)

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()

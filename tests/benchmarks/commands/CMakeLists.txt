cmake_minimum_required(VERSION 3.28)
project(through_cpp LANGUAGES CXX)

find_package(regraft REQUIRED)
add_executable(through_cpp through_cpp.cpp)
set_target_properties(through_cpp PROPERTIES CXX_SCAN_FOR_MODULES OFF)
target_link_libraries(through_cpp PRIVATE regraft::regraft)

cmake_minimum_required(VERSION 3.28)
project(discount LANGUAGES CXX)

find_package(regraft REQUIRED)
regraft_add_plugin(discount discount.cpp)

enable_testing()
add_test(NAME golden COMMAND regraft::cli test ${PROJECT_SOURCE_DIR} --plugin $<TARGET_FILE:discount>)

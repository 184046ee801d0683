find_package(GTest REQUIRED)

file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${unit_sources})
target_include_directories(unit_tests PRIVATE unit)
# The tests' own code need not be fast, and it compiles three times sooner this way.
target_compile_options(unit_tests PRIVATE -O0)
target_link_libraries(unit_tests PRIVATE regraft GTest::gmock_main)

include(GoogleTest)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST)

if(REGRAFT_LIBFUZZER)
  add_subdirectory(fuzz)
endif()

# ./run-fuzzers builds and runs these.
add_executable(fuzz_seeds EXCLUDE_FROM_ALL seeds.cpp)
target_link_libraries(fuzz_seeds PRIVATE regraft)
add_custom_target(fuzzers DEPENDS fuzz_seeds)

# The counters guide libFuzzer. The other layers are left unoptimized, and so compile sooner.
foreach(layer core patterns io)
  target_compile_options(${layer} PRIVATE -O1 -fsanitize-coverage=inline-8bit-counters,pc-table)
endforeach()

add_library(fuzz_harness OBJECT EXCLUDE_FROM_ALL harness.cpp)
target_link_libraries(fuzz_harness PUBLIC patterns_headers io_headers)
foreach(name onnx ir rgt rules tensors)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_harness core patterns io ${REGRAFT_LIBFUZZER})
  add_dependencies(fuzzers fuzz_${name})
endforeach()
target_link_libraries(fuzz_onnx PRIVATE ${ONNX_LIBRARIES})
set_property(SOURCE harness.cpp onnx.cpp PROPERTY COMPILE_OPTIONS -O1 -fno-sanitize=all) # The mutators.

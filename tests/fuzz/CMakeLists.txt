# The targets link only in Clang's sanitised build. Other builds declare them too, for clang-tidy.
add_library(fuzz_support STATIC EXCLUDE_FROM_ALL trial.c)
target_link_libraries(fuzz_support PUBLIC test_support)
foreach(format onnx npy safetensors)
  add_executable(fuzz_${format} EXCLUDE_FROM_ALL ${format}.c)
  target_link_libraries(fuzz_${format} PRIVATE fuzz_support)
  target_link_options(fuzz_${format} PRIVATE -fsanitize=fuzzer)
endforeach()
target_sources(fuzz_onnx PRIVATE onnx_mutator.c)

# libFuzzer follows the coverage of the objects that the sanitised tests use anyway. Tracing comparisons is slow, so only
# the readers do it.
if(LOWTIDE_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL "Clang")
  target_compile_options(lowtide_core PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table)
  file(GLOB_RECURSE readers ${PROJECT_SOURCE_DIR}/src/formats/*.c)
  list(FILTER readers EXCLUDE REGEX "/operators/")
  set_source_files_properties(${readers} TARGET_DIRECTORY lowtide_core
                              PROPERTIES COMPILE_OPTIONS -fsanitize-coverage=trace-cmp)
endif()

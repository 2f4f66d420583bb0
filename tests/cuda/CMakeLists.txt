# Each test_NAME.c here is a cmocka program with the CUDA backend in it, and support/ is linked into all of them. ctest
# runs them on the emulated card. Started directly, those that do not use emulator/control.h run on a real one.
add_subdirectory(emulator)

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(cuda_test_support STATIC $<TARGET_OBJECTS:lowtide_cuda_objects> ${support})
target_link_libraries(cuda_test_support PUBLIC test_support ${CMAKE_DL_LIBS})

set(environment LOWTIDE_CUDA_PATH=${EMULATED_GPU_FOLDER})
file(GLOB programs CONFIGURE_DEPENDS test_*.c)
foreach(program IN LISTS programs)
  get_filename_component(name ${program} NAME_WE)
  add_executable(${name} ${program})
  target_link_libraries(${name} PRIVATE lowtide_cuda_objects cuda_test_support -Wl,--as-needed emulated_gpu)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" LABELS cuda)
endforeach()
add_subdirectory(primitives)

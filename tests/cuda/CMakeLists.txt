# Each test_NAME.c here is a cmocka program with the CUDA backend in it, and support/ is linked into all of them. ctest
# runs them on the emulated card. Started directly, those that do not use emulator/control.h run on a real one.
add_subdirectory(emulator)

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(cuda_test_support STATIC $<TARGET_OBJECTS:lowtide_cuda_objects> ${support})
target_link_libraries(cuda_test_support PUBLIC test_support ${CMAKE_DL_LIBS})
add_dependencies(cuda_test_support emulated_gpu)

set(used_sources ${CMAKE_CURRENT_BINARY_DIR}/used)
set(environment LOWTIDE_CUDA_PATH=${EMULATED_GPU_FOLDER} LOWTIDE_CUDA_CACHE= EMULATED_GPU_SOURCES=${used_sources})

# Registers a program to run on the emulated card. Further arguments are settings of its environment.
function(add_emulated_test name program)
  add_test(NAME ${name} COMMAND ${program})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment};${ARGN}" LABELS cuda FIXTURES_REQUIRED
                                          no_used_sources FIXTURES_SETUP used_sources)
endfunction()

add_test(NAME forget_used_sources COMMAND ${CMAKE_COMMAND} -E rm -rf ${used_sources})
set_tests_properties(forget_used_sources PROPERTIES FIXTURES_SETUP no_used_sources)
add_subdirectory(primitives)

file(GLOB programs CONFIGURE_DEPENDS test_*.c)
foreach(program IN LISTS programs)
  get_filename_component(name ${program} NAME_WE)
  file(READ ${program} text)
  add_executable(${name} ${program})
  target_link_libraries(${name} PRIVATE lowtide_cuda_objects cuda_test_support)
  if(text MATCHES "emulator/control.h")
    target_link_libraries(${name} PRIVATE emulated_gpu)
  endif()
  if(text MATCHES "support/checked_device.h")
    target_link_libraries(${name} PRIVATE card_under_test)
  endif()
  if(NOT name MATCHES "^test_real_")
    add_emulated_test(${name} ${name})
  elseif(NOT LOWTIDE_SANITIZE) # These use NVIDIA's own libraries, and are skipped where those are missing.
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES LABELS cuda)
  endif()
endforeach()

# Turing has neither bfloat16 nor TF32.
add_emulated_test(test_libraries_on_turing test_libraries EMULATED_GPU_CAPABILITY=75 LOWTIDE_TEST_PERCENT=25)

target_compile_definitions(test_real_nvrtc PRIVATE USED_SOURCES="${used_sources}")
if(NOT LOWTIDE_SANITIZE)
  set_tests_properties(test_real_nvrtc PROPERTIES FIXTURES_REQUIRED used_sources)
endif()

# The programs that `make gpu-check` runs on a real card.
get_property(primitives DIRECTORY primitives PROPERTY BUILDSYSTEM_TARGETS)
add_custom_target(card_tests)
add_dependencies(card_tests test_libraries test_loop_fusion test_own_kernels ${primitives})

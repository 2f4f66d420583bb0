# Each test_NAME.c here is a cmocka program with the CUDA backend in it.
file(GLOB programs CONFIGURE_DEPENDS test_*.c)
foreach(program IN LISTS programs)
  get_filename_component(name ${program} NAME_WE)
  add_executable(${name} ${program})
  target_link_libraries(${name} PRIVATE lowtide_cuda_objects test_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# Each tests/FOLDER/test_NAME.c is a cmocka program; tests/support is linked into all of them.
find_library(CMOCKA cmocka REQUIRED)
file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC lowtide_core ${CMOCKA})

file(GLOB programs CONFIGURE_DEPENDS */test_*.c)
foreach(program IN LISTS programs)
  get_filename_component(name ${program} NAME_WE)
  add_executable(${name} ${program})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

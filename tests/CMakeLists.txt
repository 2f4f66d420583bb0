# Each tests/FOLDER/test_NAME.c is a cmocka program; tests/support is linked into all of them.
find_library(CMOCKA cmocka REQUIRED)
file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC lowtide_core ${CMOCKA})
target_compile_definitions(test_support PUBLIC SOURCE_ROOT="${PROJECT_SOURCE_DIR}")

file(GLOB programs CONFIGURE_DEPENDS */test_*.c)
foreach(program IN LISTS programs)
  get_filename_component(name ${program} NAME_WE)
  add_executable(${name} ${program})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# These wrap glibc's calls by name, and need the sanitisers' run-time libraries.
include(CheckSymbolExists)
check_symbol_exists(__GLIBC__ features.h LOWTIDE_HAS_GLIBC)
if(LOWTIDE_HAS_GLIBC AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(faults)
  add_subdirectory(fuzz)
endif()

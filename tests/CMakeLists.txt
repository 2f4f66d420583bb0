# Each tests/FOLDER/test_NAME.c is a cmocka program; tests/support is linked into all of them.
include(cmocka.cmake)
file(GLOB_RECURSE support CONFIGURE_DEPENDS support/*.c)
keep_this_system(support)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC lowtide_core ${CMOCKA})
target_compile_definitions(test_support PUBLIC SOURCE_ROOT="${PROJECT_SOURCE_DIR}")
if(WIN32)
  target_link_options(test_support PUBLIC -static) # nanosleep is in one of MinGW's DLLs
elseif(CMAKE_CROSSCOMPILING)
  set_source_files_properties(support/linux/resident.c PROPERTIES COMPILE_DEFINITIONS EMULATED)
endif()

file(GLOB programs CONFIGURE_DEPENDS */test_*.c)
keep_this_system(programs)
list(FILTER programs EXCLUDE REGEX "/cuda/[^/]*$")
foreach(program IN LISTS programs)
  get_filename_component(name ${program} NAME_WE)
  add_executable(${name} ${program})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

if(LOWTIDE_CUDA AND NOT WIN32)
  add_subdirectory(cuda)
endif()

# These wrap glibc's calls by name, and need the sanitisers' run-time libraries.
include(CheckSymbolExists)
check_symbol_exists(__GLIBC__ features.h LOWTIDE_HAS_GLIBC)
if(LOWTIDE_HAS_GLIBC AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(faults)
  add_subdirectory(fuzz)
endif()

if(NOT LOWTIDE_SANITIZE AND CMAKE_BUILD_TYPE MATCHES "^(Release|Check)$" AND NOT APPLE)
  add_test(NAME library_size COMMAND ${CMAKE_COMMAND} -DSTRIP=${CMAKE_STRIP} -DLIBRARY=$<TARGET_FILE:lowtide_shared> -P
                                     ${CMAKE_CURRENT_SOURCE_DIR}/library_size.cmake)
endif()

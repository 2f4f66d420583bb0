add_library(jobs STATIC jobs.c folder.c)
target_link_libraries(jobs PUBLIC test_support)

# The command's objects, without posix/main.c and posix/process.c. Static codecs have their allocations wrapped too.
add_library(commands STATIC commands.c pictures.c "$<FILTER:$<TARGET_OBJECTS:lowtide>,EXCLUDE,posix/(main|process)>")
target_link_libraries(commands PUBLIC jobs)
add_dependencies(commands lowtide)
if(LOWTIDE_IMAGES AND LOWTIDE_IMAGES_LINK)
  foreach(codec IN LISTS image_libraries)
    find_library(LOWTIDE_TESTED_${codec} NAMES lib${codec}.a ${codec} REQUIRED)
    target_link_libraries(commands PUBLIC ${LOWTIDE_TESTED_${codec}})
  endforeach()
  target_compile_definitions(commands PRIVATE ${image_definitions})
  if(LOWTIDE_GATHERS_IMAGE_CODE) # which the tests do not, so there is none to set aside
    foreach(bound basic_code_start webp_code_start tiff_code_start image_code_end unwinding_start unwinding_end)
      target_link_options(commands PUBLIC LINKER:--defsym=${bound}=main)
    endforeach()
  endif()
  add_executable(test_damaged_images damage.c)
  target_link_libraries(test_damaged_images PRIVATE commands)
  add_test(NAME test_damaged_images COMMAND test_damaged_images)
endif()

# The linker puts inject.c between the library and the system, so the library itself has no hooks.
add_executable(test_faults faults.c inject.c)
target_link_libraries(test_faults PRIVATE commands)
file(STRINGS inject.c wrappers REGEX "^WRAP\\(")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS inject.c)
string(REGEX MATCHALL "WRAP\\([a-z0-9_]+" wrappers "${wrappers}")
list(TRANSFORM wrappers REPLACE "WRAP\\(" "LINKER:--wrap=")
target_link_options(test_faults PRIVATE ${wrappers})
if(LOWTIDE_SANITIZE) # it is too slow to run in both builds
  add_test(NAME test_faults COMMAND test_faults)
endif()

add_executable(test_sessions_at_once threads.c)
target_link_libraries(test_sessions_at_once PRIVATE jobs)
add_test(NAME test_sessions_at_once COMMAND test_sessions_at_once)

# That test and the test of teams under ThreadSanitizer, built only on request. To build quickly they optimise, inline and
# cache nothing, and of the kernels they compile only the scalar ones, which `make races` selects. The others are the main
# build's.
get_target_property(core lowtide_core SOURCES)
list(FILTER core EXCLUDE REGEX "simd_scalar")
add_library(races_core STATIC EXCLUDE_FROM_ALL ${core} ${simd_sources} ${support})
set_source_files_properties(${simd_sources} PROPERTIES COMPILE_DEFINITIONS "LT_ISA_SUFFIX=scalar;LT_BUILD_SCALAR")
target_include_directories(races_core PUBLIC .. $<TARGET_PROPERTY:lowtide_core,INCLUDE_DIRECTORIES>)
target_compile_definitions(races_core PUBLIC SOURCE_ROOT="${PROJECT_SOURCE_DIR}")
target_compile_options(races_core PUBLIC -O0 -g1 -w -Dalways_inline= -fsanitize=thread)
target_link_options(races_core PUBLIC -fsanitize=thread)
target_link_libraries(races_core PUBLIC Threads::Threads m ${CMOCKA})
add_executable(races EXCLUDE_FROM_ALL threads.c jobs.c folder.c)
add_executable(races_of_teams EXCLUDE_FROM_ALL ../plan/test_teams.c)
target_link_libraries(races PRIVATE races_core)
target_link_libraries(races_of_teams PRIVATE races_core)
set_target_properties(races_core races races_of_teams PROPERTIES EXPORT_COMPILE_COMMANDS OFF C_COMPILER_LAUNCHER "")

cmake_minimum_required(VERSION 3.21)
file(STRINGS include/lowtide.h version_line REGEX "^#define LT_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(lowtide VERSION ${version} DESCRIPTION "Runs convolutional networks inside a memory budget" LANGUAGES C)

option(LOWTIDE_TESTS "Build the tests (needs cmocka)" OFF)
option(LOWTIDE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -fno-math-errno)
if(LOWTIDE_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
find_package(Threads REQUIRED)

# The core, with its inner functions in reach of the tests.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/kernels/simd/")
add_library(lowtide_core STATIC ${sources})
target_include_directories(lowtide_core PUBLIC include src)
target_link_libraries(lowtide_core PUBLIC Threads::Threads m)

# Every file of src/kernels/simd is compiled once for each instruction set.
set(isas scalar)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND isas avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
  list(APPEND isas neon)
endif()
set(avx2_flags -mavx2 -mfma -mf16c)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
file(GLOB simd_sources CONFIGURE_DEPENDS src/kernels/simd/*.c)
foreach(isa IN LISTS isas)
  string(TOUPPER ${isa} upper)
  add_library(simd_${isa} OBJECT ${simd_sources})
  target_include_directories(simd_${isa} PRIVATE include src)
  target_compile_definitions(simd_${isa} PRIVATE LT_ISA_SUFFIX=${isa} LT_BUILD_${upper})
  target_compile_options(simd_${isa} PRIVATE ${${isa}_flags})
  target_sources(lowtide_core PRIVATE $<TARGET_OBJECTS:simd_${isa}>)
endforeach()

include(cmake/libraries.cmake)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(lowtide ${cli_sources})
target_link_libraries(lowtide PRIVATE lowtide::static)

# Code counts towards the budget, and the shared C library would add about 3 MiB of it.
include(CheckLinkerFlag)
check_linker_flag(C "-static-pie;-lm" LOWTIDE_LINK_STATICALLY)
if(LOWTIDE_LINK_STATICALLY AND NOT LOWTIDE_SANITIZE)
  target_link_options(lowtide PRIVATE -static-pie)
endif()

include(cmake/install.cmake)

if(LOWTIDE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

# Built only on request: it times the kernels and checks their cost model.
add_executable(bench_layers EXCLUDE_FROM_ALL bench/layers.c)
target_link_libraries(bench_layers PRIVATE lowtide_core)

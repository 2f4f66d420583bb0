# The emulated card is one library. The folder build/tests/cuda/emulated has it under the names of NVIDIA's libraries.
set(EMULATED_GPU_FOLDER ${PROJECT_BINARY_DIR}/tests/cuda/emulated CACHE INTERNAL "")
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(emulated_gpu SHARED ${sources})
set_target_properties(emulated_gpu PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${EMULATED_GPU_FOLDER})
target_compile_options(emulated_gpu PRIVATE -Wno-missing-prototypes)
# Kernels find the mathematical functions through this library, and it must outlive a dlclose to write its counts.
target_link_libraries(emulated_gpu PRIVATE Threads::Threads ${CMAKE_DL_LIBS} -Wl,--no-as-needed m)
target_link_options(emulated_gpu PRIVATE LINKER:-Bsymbolic-functions,-z,nodelete)

file(MAKE_DIRECTORY ${EMULATED_GPU_FOLDER})
foreach(name cuda.so.1 nvrtc.so.12 nvrtc.so.13 cudnn.so.9 cublas.so.12 cublas.so.13)
  file(CREATE_LINK libemulated_gpu.so ${EMULATED_GPU_FOLDER}/lib${name} SYMBOLIC)
endforeach()

# AddressSanitizer does not know the fibres' stacks, and would make the tracking of bytes slow.
set_source_files_properties(fibre.c hooks.c ordering.c threads.c PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
set_source_files_properties(arithmetic.c PROPERTIES COMPILE_OPTIONS -O3)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS hooks.c kernel_interface.h prelude.hpp)
file(SHA1 ${CMAKE_CURRENT_SOURCE_DIR}/prelude.hpp prelude_hash)
file(SHA1 ${CMAKE_CURRENT_SOURCE_DIR}/kernel_interface.h interface_hash)
file(STRINGS hooks.c handlers REGEX "^HANDLER")
list(TRANSFORM handlers REPLACE "HANDLER\\(([a-z0-9_]+).*" "__ubsan_handle_\\1_abort")
foreach(size 1 2 4 8 16 _range)
  list(APPEND handlers __tsan_read${size} __tsan_write${size})
endforeach()
list(JOIN handlers ",--wrap=" wraps)
target_compile_definitions(emulated_gpu PRIVATE _GNU_SOURCE)
set_property(
  SOURCE compiler.c
  PROPERTY COMPILE_DEFINITIONS
           PRELUDE_HASH="${prelude_hash}${interface_hash}"
           WRAP_HOOKS="-Wl,--wrap=__tsan_init,--wrap=${wraps}"
           EMULATOR_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}"
           EMULATOR_LIBRARY="${EMULATED_GPU_FOLDER}/libemulated_gpu.so"
           DEFAULT_CACHE="${PROJECT_BINARY_DIR}/tests/cuda/kernels"
           $<$<BOOL:${LOWTIDE_SANITIZE}>:EMULATOR_IS_SANITIZED>)

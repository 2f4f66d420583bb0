/* Compiles CUDA C for the host with g++. The results are kept in a folder, under the hashes of what they came from. */
#ifndef LT_TESTS_EMULATOR_COMPILER_H
#define LT_TESTS_EMULATOR_COMPILER_H

#include <stdbool.h>

/* What the stand-in for NVRTC gives in place of a cubin or PTX: this line, and then the source. */
#define IMAGE_HEADER "// emulated %15s %d\n"
#define WRITTEN_IMAGE_HEADER "// emulated %s %d\n"

/* Returns NULL if the source is valid. Otherwise it returns the compiler's messages, for the caller to free. */
char *check_source(const char *source);

/* Returns a dlopen handle for one kernel of a source, or NULL after printing why there is none. */
void *load_kernel(const char *source, const char *name, bool tracks_bytes);

#endif

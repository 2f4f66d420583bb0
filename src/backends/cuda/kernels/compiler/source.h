/* Puts together the text that NVRTC compiles. The kernels' files are embedded in the library. */
#ifndef LT_BACKENDS_CUDA_KERNELS_COMPILER_SOURCE_H
#define LT_BACKENDS_CUDA_KERNELS_COMPILER_SOURCE_H

#include "base/writer.h"

typedef struct lt_cuda_text {
    const char *path; /* As an include names it. */
    const char *text;
} lt_cuda_text;

/* The embedded files, and then an entry of NULL. */
extern const lt_cuda_text lt_cuda_texts[];

/* Writes one text without includes: the library's enumerations, then `settings`, and then `file`, which is a path
 * within the folder of the kernels. Returns false if there is no such file. */
bool lt_cuda_put_source(lt_writer *out, const char *file, const char *settings);

#endif

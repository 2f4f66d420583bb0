/* Keeps compiled kernels between runs, in LOWTIDE_CUDA_CACHE, or else in lowtide/kernels under the user's cache. An
 * empty LOWTIDE_CUDA_CACHE turns it off. It only saves time, so none of its failures is an error. */
#ifndef LT_BACKENDS_CUDA_KERNELS_COMPILER_DISK_CACHE_H
#define LT_BACKENDS_CUDA_KERNELS_COMPILER_DISK_CACHE_H

#include "backends/cuda/kernels/compiler/nvrtc.h"

/* Continues a hash, which starts from LT_CUDA_NO_HASH. */
uint64_t lt_cuda_hash(uint64_t hash, const void *data, size_t bytes);
#define LT_CUDA_NO_HASH UINT64_C(0xcbf29ce484222325)

/* Returns true, with the image in `zone`, if this compiler has compiled this very source before. */
bool lt_cuda_recall_image(const lt_nvrtc *nvrtc, const char *source, lt_zone *zone, lt_cuda_image *image);

void lt_cuda_keep_image(const lt_nvrtc *nvrtc, const char *source, lt_zone *zone, const lt_cuda_image *image);

#endif

/* The facts and speeds of a card that plans depend on. A kernel's `cost` uses these and never the card itself. */
#ifndef LT_BACKENDS_CUDA_DEVICE_PROFILE_H
#define LT_BACKENDS_CUDA_DEVICE_PROFILE_H

#include "base/error.h"
#include "base/memory.h"

/* The units that can carry out a product. */
typedef enum lt_cuda_math {
    LT_CUDA_PLAIN, /* float32, in lowtide's own kernels */
    LT_CUDA_FP32,  /* float32, in cuDNN or cuBLAS */
    LT_CUDA_TF32,  /* tensor cores, on float32 operands */
    LT_CUDA_HALF,  /* tensor cores, on float16 or bfloat16 operands */
    LT_CUDA_MATHS
} lt_cuda_math;

typedef struct lt_cuda_profile {
    char name[64];
    int capability; /* The compute capability as one number, such as 89. */
    int multiprocessors;
    int64_t memory_bytes;

    double launch_seconds, library_call_seconds;
    double bytes_per_second, link_bytes_per_second; /* in the card's memory, and one way between it and the host */
    double multiply_adds_per_second[LT_CUDA_MATHS];
} lt_cuda_profile;

/* Finds a built-in profile, or reads one from a path that ends in ".json". docs/gpu.md lists the keys. Any other name
 * is LT_ERROR_USAGE. */
lt_status lt_cuda_find_profile(const char *name, lt_zone *zone, lt_cuda_profile *profile, lt_error *error);

/* Fills in the speeds of a card whose other facts are set. They come from the profile that LOWTIDE_GPU_PROFILE names,
 * or else are scaled from the built-in one that is most like the card. */
lt_status lt_cuda_find_speeds(lt_zone *zone, lt_cuda_profile *profile, lt_error *error);

#endif

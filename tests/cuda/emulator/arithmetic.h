/* The plain arithmetic behind the stand-ins for cuDNN and cuBLAS. It works on dense copies in float32. */
#ifndef LT_TESTS_EMULATOR_ARITHMETIC_H
#define LT_TESTS_EMULATOR_ARITHMETIC_H

#include "card.h"

/* TF32 is stored as float32, and loses its last 13 bits when it is loaded. */
typedef enum real_type { FLOAT32, TF32, FLOAT16, BFLOAT16 } real_type;

static inline size_t real_bytes(real_type type) {
    return type == FLOAT16 || type == BFLOAT16 ? 2 : 4;
}

/* These access the card's memory as the running operation, and return false after a fault. */
bool load_reals(float *to, const void *from, real_type type, int64_t count);
bool store_reals(void *to, real_type type, const float *from, int64_t count);

/* Overwrites a workspace, whose bytes are not counted. */
bool spoil_workspace(void *workspace, int64_t bytes);

float dot(const float *a, const float *b, int64_t count);

/* The channels are last. A convolution with two spatial axes has a first one of size 1. */
typedef struct convolution {
    int64_t samples, groups, inputs, outputs;
    int64_t input[3], output[3], taps[3], stride[3], dilation[3], pad[3];
} convolution;

/* Adds to `y`, or with `for_filters` to `w`. */
void convolve(const convolution *c, bool for_filters, const float *x, float *w, float *y);

#endif

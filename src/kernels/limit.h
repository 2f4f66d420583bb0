/* A loop of nothing but independent multiply-adds, to measure how many the processor can do. */
#ifndef LT_KERNELS_LIMIT_H
#define LT_KERNELS_LIMIT_H

#include "kernels/dispatch.h"

typedef struct lt_limit_kernels {
    float (*spin)(int64_t repeats, float factor);
    int multiply_adds; /* in each repeat */
} lt_limit_kernels;

LT_DECLARE_TABLES(lt_limit_kernels, lt_limit);

#endif

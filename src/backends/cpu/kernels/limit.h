/* A loop of nothing but independent multiply-adds, to measure how many the processor can do. */
#ifndef LT_BACKENDS_CPU_KERNELS_LIMIT_H
#define LT_BACKENDS_CPU_KERNELS_LIMIT_H

#include "backends/cpu/kernels/dispatch.h"

typedef struct lt_limit_kernels {
    float (*spin)(int64_t repeats, float factor);
    int multiply_adds; /* The number in each repeat of `spin`. */
} lt_limit_kernels;

LT_DECLARE_TABLES(lt_limit_kernels, lt_limit);

#endif

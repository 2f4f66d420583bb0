/* Sends the gradients of pooling windows to their maxima. */
#ifndef LT_BACKENDS_CPU_KERNELS_MAX_UNPOOL_H
#define LT_BACKENDS_CPU_KERNELS_MAX_UNPOOL_H

#include "backends/cpu/kernels/convert.h"

/* A tap whose gradient is wanted. */
typedef struct lt_unpool_target {
    int64_t offset; /* bytes, from `out` */
    float tap;
} lt_unpool_target;

/* Windows of one pattern, evenly spaced. */
typedef struct lt_window_run {
    int64_t count, channels;
    const char *values, *gradients;
    char *out;
    int64_t value_step, gradient_step, out_step; /* bytes, from one window to the next */
    const int64_t *taps;                         /* offsets from `values`; at least one */
    const lt_unpool_target *targets;
    int64_t tap_count, target_count;
    bool adds; /* to what `out` holds */
    lt_dtype value_type, gradient_type;
    lt_narrowing out_type;
} lt_window_run;

typedef struct lt_max_unpool_kernels {
    /* Gives a target its window's gradient if it is the first maximum or the last NaN, and else 0. */
    void (*route)(const lt_window_run *run);
} lt_max_unpool_kernels;

LT_DECLARE_TABLES(lt_max_unpool_kernels, lt_max_unpool_kernels);

#endif

/* Sends the gradients of pooling windows to their maxima. */
#ifndef LT_BACKENDS_CPU_KERNELS_MAXIMA_H
#define LT_BACKENDS_CPU_KERNELS_MAXIMA_H

#include "backends/cpu/kernels/convert.h"

/* Taps are numbered in floats. */
#define LT_MAX_WINDOW_TAPS (1 << 24)

/* A tap whose gradient is wanted. */
typedef struct lt_target {
    int64_t offset; /* bytes, from `out` */
    float tap;
} lt_target;

/* Windows of one pattern, evenly spaced. */
typedef struct lt_window_run {
    int64_t count, channels;
    const char *values, *gradients;
    char *out;
    int64_t value_step, gradient_step, out_step; /* bytes, from one window to the next */
    const int64_t *taps;                         /* offsets from `values`; at least one */
    const lt_target *targets;
    int64_t tap_count, target_count;
    bool adds; /* to what `out` holds */
    lt_dtype value_type, gradient_type;
    lt_narrowing out_type;
} lt_window_run;

typedef struct lt_maxima_kernels {
    /* Gives a target its window's gradient if it is the first maximum or the last NaN, and else 0. */
    void (*route)(const lt_window_run *run);
} lt_maxima_kernels;

LT_DECLARE_TABLES(lt_maxima_kernels, lt_maxima_kernels);

#endif

/* The inner loop of a max pool's gradient, which routes each window's gradient to the tap that held its maximum. */
#ifndef LT_BACKENDS_CPU_KERNELS_MAX_UNPOOL_H
#define LT_BACKENDS_CPU_KERNELS_MAX_UNPOOL_H

#include "backends/cpu/kernels/convert.h"

/* A tap whose gradient is to be written, because it lies in the region that is being computed. */
typedef struct lt_unpool_target {
    int64_t offset; /* In bytes, relative to lt_window_run.out. */
    float tap;
} lt_unpool_target;

/* A run of evenly spaced windows that all have the same offsets to their taps and targets. */
typedef struct lt_window_run {
    int64_t count, channels;
    const char *values, *gradients;
    char *out;
    int64_t value_step, gradient_step, out_step; /* The distances in bytes from one window to the next. */
    const int64_t *taps;                         /* The taps' offsets in bytes from `values`. There is at least one. */
    const lt_unpool_target *targets;
    int64_t tap_count, target_count;
    bool adds; /* True if the gradients are added to the output, and false if they overwrite it. */
    lt_dtype value_type, gradient_type;
    lt_narrowing out_type;
} lt_window_run;

typedef struct lt_max_unpool_kernels {
    /* A target gets its window's gradient if it is the window's first maximum or last NaN. Otherwise it gets 0. */
    void (*route)(const lt_window_run *run);
} lt_max_unpool_kernels;

LT_DECLARE_TABLES(lt_max_unpool_kernels, lt_max_unpool_kernels);

#endif

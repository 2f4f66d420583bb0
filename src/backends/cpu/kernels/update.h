/* The optimisers' arithmetic: one pass over a weight, its gradient and its moments. */
#ifndef LT_BACKENDS_CPU_KERNELS_UPDATE_H
#define LT_BACKENDS_CPU_KERNELS_UPDATE_H

#include "backends/cpu/kernels/dispatch.h"
#include "graph/update.h"

typedef struct lt_update_kernels {
    /* Updates the weights and moments in place, and returns whether they are all still finite. */
    bool (*update)(const lt_update_rule *rule, const float *gradient, float *weight, float *const *moments,
                   int64_t count);

    double (*sum_squares)(const float *values, int64_t count);
} lt_update_kernels;

LT_DECLARE_TABLES(lt_update_kernels, lt_update_kernels);

#endif

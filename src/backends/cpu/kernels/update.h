/* The optimisers' arithmetic: one pass over a weight, its gradient and its moments. */
#ifndef LT_BACKENDS_CPU_KERNELS_UPDATE_H
#define LT_BACKENDS_CPU_KERNELS_UPDATE_H

#include "backends/cpu/kernels/dispatch.h"

#define LT_MAX_MOMENTS 2

/* With g = gradient * scale + weight * decay, a weight becomes weight * keep - rate * direction:
 *
 *     no moments    direction = g
 *     one           direction = m = m * first_keep + g
 *     two           m += (g - m) * first_gain
 *                   v = v * second_keep + g * g * second_gain
 *                   direction = m / (sqrt(v) * root_scale + epsilon) */
typedef struct lt_update_rule {
    int moments;
    float scale, decay, keep, rate;
    float first_keep, first_gain, second_keep, second_gain, root_scale, epsilon;
} lt_update_rule;

typedef struct lt_update_kernels {
    /* Returns whether the weights and moments are still finite. */
    bool (*update)(const lt_update_rule *rule, const float *gradient, float *weight, float *const *moments,
                   int64_t count);

    double (*sum_squares)(const float *values, int64_t count);
} lt_update_kernels;

LT_DECLARE_TABLES(lt_update_kernels, lt_update_kernels);

#endif

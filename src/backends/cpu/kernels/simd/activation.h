/* The activation that products apply to their sums. */
#ifndef LT_BACKENDS_CPU_KERNELS_SIMD_ACTIVATION_H
#define LT_BACKENDS_CPU_KERNELS_SIMD_ACTIVATION_H

#include <math.h>

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/simd/vec.h"

/* The part of an activation that follows its function. `count` is a constant, so that the values stay in registers. */
VEC_INLINE void bound(const lt_activation *activation, vec *values, int count) {
    if (activation->leaky) {
        vec slope = vec_set(activation->slope);
        VEC_UNROLL
        for (int i = 0; i < count; i++)
            values[i] = vec_select(vec_lt(values[i], vec_zero()), vec_mul(values[i], slope), values[i]);
    }
    if (!activation->clamped)
        return;
    vec low = vec_set(activation->low);
    VEC_UNROLL
    for (int i = 0; i < count; i++)
        values[i] = vec_max(low, values[i]);
    if (count == 1 || activation->high != INFINITY) {
        vec high = vec_set(activation->high);
        VEC_UNROLL
        for (int i = 0; i < count; i++)
            values[i] = vec_min(high, values[i]);
    }
}

#endif

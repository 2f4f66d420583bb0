/* The activation that products apply to their sums. */
#ifndef LT_BACKENDS_CPU_KERNELS_SIMD_ACTIVATION_H
#define LT_BACKENDS_CPU_KERNELS_SIMD_ACTIVATION_H

#include <math.h>

#include "backends/cpu/kernels/functions.h"
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/simd/vec.h"

/* Applies the function of an activation that has one, with its gain and its offset, in place. */
static inline void run_function(const lt_activation *activation, float *values, int64_t count) {
    LT_THIS_ISA(lt_function_kernels).on_floats[activation->function]((const void *[]){values}, values, count);
    if (!activation->rescaled)
        return;
    vec gain = vec_set(activation->gain), offset = vec_set(activation->offset);
    int64_t at = 0;
    for (; at + VEC_LANES <= count; at += VEC_LANES)
        vec_store(values + at, vec_fma(vec_load(values + at), gain, offset));
    if (at < count)
        vec_store_upto(values + at, vec_fma(vec_load_upto(values + at, count - at), gain, offset), count - at);
}

/* The part of an activation that follows that. `count` is a constant, so that the values stay in registers. */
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

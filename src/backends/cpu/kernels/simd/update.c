/* The vector kernels of an optimiser's update, and of the sum of squares for gradient clipping. */
#include "backends/cpu/kernels/update.h"

#include "backends/cpu/kernels/simd/vec.h"
#include "base/integers.h"

/* This many squares are summed in single precision, before their sum is added to a double. */
#define SUM_BLOCK 1024

/* Updates the moments at index `at`, and returns the direction of the step. A second moment that overflows would
 * silently freeze its weight, so it turns `poison` into NaN. */
VEC_INLINE vec direction(const lt_update_rule *rule, int moment_count, vec g, float *const *moments, int64_t at,
                         int64_t lanes, vec *poison) {
    if (moment_count == 0)
        return g;
    vec m = vec_load_upto(moments[0] + at, lanes);
    m = moment_count == 1 ? vec_fma(m, vec_set(rule->first_keep), g)
                          : vec_fma(vec_sub(g, m), vec_set(rule->first_gain), m);
    vec_store_upto(moments[0] + at, m, lanes);
    if (moment_count == 1)
        return m;
    vec v = vec_mul(vec_load_upto(moments[1] + at, lanes), vec_set(rule->second_keep));
    v = vec_fma(vec_mul(g, vec_set(rule->second_gain)), g, v);
    vec_store_upto(moments[1] + at, v, lanes);
    *poison = vec_fma(v, vec_zero(), *poison);
    return vec_div(m, vec_fma(vec_sqrt(v), vec_set(rule->root_scale), vec_set(rule->epsilon)));
}

VEC_INLINE bool update_with(lt_update_rule rule, int moment_count, const float *gradient, float *weight,
                            float *const *moments, int64_t count) {
    vec poison = vec_zero(); /* This adds up zero times each value, so it is NaN if any value is not finite. */
    for (int64_t at = 0; at < count; at += VEC_LANES) {
        int64_t lanes = count - at;
        vec w = vec_load_upto(weight + at, lanes);
        vec g = vec_fma(w, vec_set(rule.decay), vec_mul(vec_load_upto(gradient + at, lanes), vec_set(rule.scale)));
        vec step = direction(&rule, moment_count, g, moments, at, lanes, &poison);
        w = vec_fnma(vec_set(rule.rate), step, vec_mul(w, vec_set(rule.keep)));
        vec_store_upto(weight + at, w, lanes);
        poison = vec_fma(w, vec_zero(), poison);
    }
    return !vec_mask_any(vec_is_nan(poison));
}

static bool update(const lt_update_rule *rule, const float *gradient, float *weight, float *const *moments,
                   int64_t count) {
    return rule->moments == 0   ? update_with(*rule, 0, gradient, weight, moments, count)
           : rule->moments == 1 ? update_with(*rule, 1, gradient, weight, moments, count)
                                : update_with(*rule, 2, gradient, weight, moments, count);
}

static double sum_squares(const float *values, int64_t count) {
    double total = 0;
    for (int64_t start = 0; start < count; start += SUM_BLOCK) {
        int64_t end = lt_min(start + SUM_BLOCK, count);
        vec sum = vec_zero();
        for (int64_t at = start; at < end; at += VEC_LANES) {
            vec x = vec_load_upto(values + at, end - at);
            sum = vec_fma(x, x, sum);
        }
        total += vec_sum_lanes(sum);
    }
    return total;
}

const lt_update_kernels LT_THIS_ISA(lt_update_kernels) = {update, sum_squares};

#include "backends/cpu/kernels/coding.h"

#include "backends/cpu/kernels/simd/vec_bytes.h"

typedef struct arrays {
    const void *values;
    const float *scales, *zeros;
    void *results;
} arrays;

VEC_INLINE void dequantise_vector(arrays a, int64_t i, int64_t count, int32_t flip) {
    words codes = (words_of_bytes_upto((const uint8_t *)a.values + i, count) ^ words_set(flip)) - (uint32_t)flip;
    vec x = a.zeros ? vec_sub(VEC_OF_INTEGERS(codes), vec_load_upto(a.zeros + i, count)) : VEC_OF_INTEGERS(codes);
    vec_store_upto((float *)a.results + i, vec_mul(x, vec_load_upto(a.scales + i, count)), count);
}

/* The cast saturates, and turns NaN into 0. */
VEC_INLINE void quantise_vector(arrays a, int64_t i, int64_t count, int32_t flip) {
    vec x = vec_round(vec_div(vec_load_upto((const float *)a.values + i, count), vec_load_upto(a.scales + i, count)));
    if (a.zeros)
        x = vec_add(x, vec_load_upto(a.zeros + i, count));
    x = vec_select(vec_eq(x, x), x, vec_zero());
    x = vec_min(vec_max(x, vec_set((float)-flip)), vec_set((float)(UINT8_MAX - flip)));
    store_low_bytes_upto((uint8_t *)a.results + i, INTEGERS_OF(x), count);
}

/* `flip` is 0x80 for signed codes, and otherwise 0. */
VEC_INLINE void for_vectors(void (*step)(arrays, int64_t, int64_t, int32_t), const void *const *operands, void *result,
                            int64_t count, int32_t flip) {
    const arrays a = {operands[0], operands[1], operands[2], result};
    int64_t i = 0;
    for (; i + VEC_LANES <= count; i += VEC_LANES)
        step(a, i, VEC_LANES, flip);
    if (i < count)
        step(a, i, count - i, flip);
}

__attribute__((noinline)) static void dequantise(const void *const *operands, void *result, int64_t count,
                                                 int32_t flip) {
    for_vectors(dequantise_vector, operands, result, count, flip);
}

__attribute__((noinline)) static void quantise(const void *const *operands, void *result, int64_t count, int32_t flip) {
    for_vectors(quantise_vector, operands, result, count, flip);
}

#define KERNEL(name, function, flip)                                                                                   \
    static void name(const void *const *operands, void *result, int64_t count) {                                       \
        function(operands, result, count, flip);                                                                       \
    }

KERNEL(dequantise_unsigned, dequantise, 0)
KERNEL(dequantise_signed, dequantise, 0x80)
KERNEL(quantise_unsigned, quantise, 0)
KERNEL(quantise_signed, quantise, 0x80)

const lt_coding_kernels LT_THIS_ISA(lt_coding_kernels) = {{dequantise_unsigned, dequantise_signed},
                                                          {quantise_unsigned, quantise_signed}};

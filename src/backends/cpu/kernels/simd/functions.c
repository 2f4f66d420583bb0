/* The vector kernels of the elementwise functions and casts. */
#include "backends/cpu/kernels/functions.h"

#include <math.h>
#include <string.h>

#include "backends/cpu/kernels/simd/vec_math.h"

#define UNROLL 4

typedef vec (*unary_function)(vec);
typedef vec (*binary_function)(vec, vec);

/* `unary` is NULL for a function of two operands. Only cheap functions are unrolled, since the others fill the pipeline
 * anyway. */
VEC_INLINE void apply(unary_function unary, binary_function binary, int unroll, const void *const *operands,
                      float *result, int64_t count) {
    const float *a = operands[0], *b = unary ? a : operands[1];
    int64_t i = 0;
    for (; i + unroll * VEC_LANES <= count; i += unroll * VEC_LANES) {
        VEC_UNROLL
        for (int k = 0; k < unroll * VEC_LANES; k += VEC_LANES) {
            vec x = vec_load(a + i + k);
            vec_store(result + i + k, unary ? unary(x) : binary(x, vec_load(b + i + k)));
        }
    }
    for (; i < count; i += VEC_LANES) {
        vec x = vec_load_upto(a + i, count - i);
        vec_store_upto(result + i, unary ? unary(x) : binary(x, vec_load_upto(b + i, count - i)), count - i);
    }
}

#define KERNEL(name, unary, binary, unroll)                                                                            \
    static void name(const void *const *operands, void *result, int64_t count) {                                       \
        apply(unary, binary, unroll, operands, result, count);                                                         \
    }

VEC_INLINE vec vec_sign(vec x) {
    return vec_select(vec_lt(vec_zero(), vec_abs(x)), vec_copysign(vec_set(1), x), x);
}

VEC_INLINE vec vec_leaky(vec x, vec slope) {
    return vec_select(vec_lt(vec_zero(), x), x, vec_mul(x, slope));
}

VEC_INLINE vec vec_gate(vec x, vec opening) {
    return vec_select(vec_le(opening, vec_zero()), vec_zero(), x);
}

KERNEL(negate, vec_neg, NULL, UNROLL)
KERNEL(absolute, vec_abs, NULL, UNROLL)
KERNEL(sign, vec_sign, NULL, 1)
KERNEL(round_down, vec_floor, NULL, 1)
KERNEL(round_up, vec_ceil, NULL, 1)
KERNEL(round_even, vec_round, NULL, 1)
KERNEL(square_root, vec_sqrt, NULL, 1)
KERNEL(exponential, vec_exp, NULL, 1)
KERNEL(exponential_less_one, vec_expm1, NULL, 1)
KERNEL(logarithm, vec_log, NULL, 1)
KERNEL(sigmoid, vec_sigmoid, NULL, 1)
KERNEL(hyperbolic_tangent, vec_tanh, NULL, 1)
KERNEL(error_function, vec_erf, NULL, 1)
KERNEL(softplus, vec_softplus, NULL, 1)
KERNEL(swish, vec_swish, NULL, 1)
KERNEL(hard_swish, vec_hard_swish, NULL, 1)
KERNEL(gelu, vec_gelu, NULL, 1)
KERNEL(add, NULL, vec_add, UNROLL)
KERNEL(subtract, NULL, vec_sub, UNROLL)
KERNEL(multiply, NULL, vec_mul, UNROLL)
KERNEL(divide, NULL, vec_div, 1)
KERNEL(minimum, NULL, vec_min_or_nan, UNROLL)
KERNEL(maximum, NULL, vec_max_or_nan, UNROLL)
KERNEL(leaky, NULL, vec_leaky, UNROLL)
KERNEL(gate, NULL, vec_gate, UNROLL)

enum { CENTRE = 1, SCALE = 2, SCALE_AGAIN = 4, SHIFT = 8 };

VEC_INLINE void affine_vector(const float *const *operands, float *result, int64_t at, int64_t count, int stages) {
    vec x = vec_load_upto(operands[0] + at, count);
    x = stages & CENTRE ? vec_sub(x, vec_load_upto(operands[1] + at, count)) : x;
    x = vec_mul(x, vec_load_upto(operands[2] + at, count));
    x = stages & SCALE_AGAIN ? vec_mul(x, vec_load_upto(operands[3] + at, count)) : x;
    vec_store_upto(result + at, stages & SHIFT ? vec_add(x, vec_load_upto(operands[4] + at, count)) : x, count);
}

#define AFFINE_KERNEL(name, stages)                                                                                    \
    static void name(const void *const *given, void *result, int64_t count) {                                          \
        const float *operands[] = {given[0], given[1], given[2], given[3], given[4]};                                  \
        int64_t at = 0;                                                                                                \
        for (; at + VEC_LANES <= count; at += VEC_LANES)                                                               \
            affine_vector(operands, result, at, VEC_LANES, stages);                                                    \
        if (at < count)                                                                                                \
            affine_vector(operands, result, at, count % VEC_LANES, stages);                                            \
    }

AFFINE_KERNEL(standardise, CENTRE | SCALE)
AFFINE_KERNEL(multiply_add, SCALE | SHIFT)
AFFINE_KERNEL(normalise, CENTRE | SCALE | SHIFT)
AFFINE_KERNEL(normalise_twice, CENTRE | SCALE | SCALE_AGAIN | SHIFT)

/* Nearly every power in a network is a square. */
static void power(const void *const *operands, void *result, int64_t count) {
    const float *a = operands[0], *b = operands[1];
    float *y = result;
    for (int64_t i = 0; i < count; i += VEC_LANES) {
        if (i + VEC_LANES <= count && !vec_mask_any(vec_mask_not(vec_eq(vec_load(b + i), vec_set(2))))) {
            vec_store(y + i, vec_mul(vec_load(a + i), vec_load(a + i)));
            continue;
        }
        for (int64_t k = i; k < i + VEC_LANES && k < count; k++)
            y[k] = b[k] == 2 ? a[k] * a[k] : powf(a[k], b[k]);
    }
}

/* The sine, or with `is_cosine` the cosine. Only the angles that are too large for the vector function go to libm, so
 * that no result depends on its neighbours. Both kernels share this one copy, which keeps the library small. */
static void wave(const float *angles, float *result, int64_t count, bool is_cosine) {
    for (int64_t i = 0; i < count; i += VEC_LANES) {
        vec x = vec_load_upto(angles + i, count - i), sign = vec_and(x, vec_set(is_cosine ? 0.0F : -0.0F));
        vec y = vec_xor(vec_shifted_sin(vec_abs(x), is_cosine), sign);
        if (vec_mask_any(vec_lt(vec_set(LARGEST_ANGLE), vec_abs(x)))) {
            float lanes[VEC_LANES];
            vec_store(lanes, y);
            for (int64_t k = 0; k < lt_min(VEC_LANES, count - i); k++)
                if (fabsf(angles[i + k]) > LARGEST_ANGLE)
                    lanes[k] = (float)(is_cosine ? cos : sin)(angles[i + k]);
            y = vec_load(lanes);
        }
        vec_store_upto(result + i, y, count - i);
    }
}

static void sine(const void *const *operands, void *result, int64_t count) {
    wave(operands[0], result, count, false);
}

static void cosine(const void *const *operands, void *result, int64_t count) {
    wave(operands[0], result, count, true);
}

/* Kernels that mix types are plain loops. GCC vectorises them only if they have a fixed length and this pragma. */
#if defined(__clang__)
#define INDEPENDENT_ITERATIONS
#else
#define INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

#define GROUP 32
#define MIXED_KERNEL(name, a_type, b_type, result_type, arity, value)                                                  \
    static void name(const void *const *operands, void *result, int64_t count) {                                       \
        const a_type *a = operands[0];                                                                                 \
        const b_type *b = operands[(arity) > 1], *c = operands[(arity)-1];                                             \
        (void)b, (void)c;                                                                                              \
        int64_t done = 0;                                                                                              \
        for (; done + GROUP <= count; done += GROUP) {                                                                 \
            INDEPENDENT_ITERATIONS                                                                                     \
            for (int k = 0; k < GROUP; k++) {                                                                          \
                int64_t i = done + k;                                                                                  \
                ((result_type *)result)[i] = (value);                                                                  \
            }                                                                                                          \
        }                                                                                                              \
        for (int64_t i = done; i < count; i++)                                                                         \
            ((result_type *)result)[i] = (value);                                                                      \
    }

VEC_INLINE float choose(uint8_t condition, float a, float b) {
    return condition ? a : b;
}

typedef union word {
    float value;
    uint32_t bits;
} word;

/* A saturating cast in integer arithmetic. Positive floats sort as their bits do, and NaN and negative floats come
 * after infinity. */
VEC_INLINE uint8_t to_byte(float x) {
    uint32_t bits = (word){x}.bits, most = (word){255}.bits;
    uint32_t positive = bits & (0 - (uint32_t)(bits <= (word){INFINITY}.bits));
    return (uint8_t)(int32_t)(word){.bits = positive < most ? positive : most}.value;
}

/* Saturates the magnitude as to_byte does. The limit is 128 for a negative number, and 127 for a positive one. */
VEC_INLINE int8_t to_signed_byte(float x) {
    uint32_t bits = (word){x}.bits, sign = bits & 0x80000000U, size = bits ^ sign, most = (word){128}.bits;
    size &= 0 - (uint32_t)(size <= (word){INFINITY}.bits);
    int32_t whole = (int32_t)(word){.bits = (size < most ? size : most) | sign}.value;
    return (int8_t)(whole < INT8_MAX ? whole : INT8_MAX);
}

/* A saturating cast, which gives 0 for NaN. */
VEC_INLINE int64_t to_long(float x) {
    return fabsf(x) < 0x1p63F ? (int64_t)x : x > 0 ? INT64_MAX : x < 0 ? INT64_MIN : 0;
}

MIXED_KERNEL(equal, float, float, uint8_t, 2, a[i] == b[i])
MIXED_KERNEL(less, float, float, uint8_t, 2, a[i] < b[i])
MIXED_KERNEL(less_equal, float, float, uint8_t, 2, a[i] <= b[i])
MIXED_KERNEL(select_floats, uint8_t, float, float, 3, choose(a[i], b[i], c[i]))
MIXED_KERNEL(bytes_to_floats, uint8_t, uint8_t, float, 1, a[i])
MIXED_KERNEL(floats_to_bytes, float, float, uint8_t, 1, to_byte(a[i]))
MIXED_KERNEL(signed_bytes_to_floats, int8_t, int8_t, float, 1, a[i])
MIXED_KERNEL(floats_to_signed_bytes, float, float, int8_t, 1, to_signed_byte(a[i]))
MIXED_KERNEL(floats_to_longs, float, float, int64_t, 1, to_long(a[i]))
MIXED_KERNEL(integers_to_floats, int32_t, int32_t, float, 1, (float)a[i])

/* Sums and products are unsigned, so that they wrap around. */
#define INTEGER_KERNELS(bits)                                                                                          \
    MIXED_KERNEL(add_##bits, uint##bits##_t, uint##bits##_t, uint##bits##_t, 2, a[i] + b[i])                           \
    MIXED_KERNEL(multiply_##bits, uint##bits##_t, uint##bits##_t, uint##bits##_t, 2, a[i] * b[i])                      \
    MIXED_KERNEL(minimum_##bits, int##bits##_t, int##bits##_t, int##bits##_t, 2, a[i] < b[i] ? a[i] : b[i])            \
    MIXED_KERNEL(maximum_##bits, int##bits##_t, int##bits##_t, int##bits##_t, 2, a[i] > b[i] ? a[i] : b[i])            \
    MIXED_KERNEL(equal_##bits, int##bits##_t, int##bits##_t, uint8_t, 2, a[i] == b[i])
#define INTEGER_TABLE(bits)                                                                                            \
    {                                                                                                                  \
        [LT_FN_ADD] = add_##bits, [LT_FN_MUL] = multiply_##bits, [LT_FN_MIN] = minimum_##bits,                         \
        [LT_FN_MAX] = maximum_##bits, [LT_FN_EQUAL] = equal_##bits                                                     \
    }

INTEGER_KERNELS(32)
INTEGER_KERNELS(64)
MIXED_KERNEL(both, uint8_t, uint8_t, uint8_t, 2, (a[i] != 0) & (b[i] != 0))
MIXED_KERNEL(either, uint8_t, uint8_t, uint8_t, 2, (a[i] | b[i]) != 0)

VEC_INLINE vec vec_repeat_word(const char *from) {
    uint32_t bits;
    memcpy(&bits, from, sizeof bits);
    return vec_set_bits(bits);
}

/* If the destination's rows are contiguous, a row's last vector may spill into later rows, which are written
 * afterwards. */
VEC_INLINE void copy_into_rows(lt_grid to, lt_grid from, int64_t rows, int64_t columns, bool repeats) {
    bool adjoin = to.row_stride == columns * (int64_t)sizeof(float);
    int64_t row = 0;
    if (repeats && adjoin && columns <= VEC_LANES)
        for (; row + VEC_LANES <= rows; row++, to.data += to.row_stride, from.data += from.row_stride)
            vec_store((float *)to.data, vec_repeat_word(from.data));
    for (; row < rows; row++, to.data += to.row_stride, from.data += from.row_stride) {
        int64_t room = adjoin ? (rows - row) * columns : columns;
        for (int64_t i = 0; i < columns; i += VEC_LANES) {
            vec x = repeats ? vec_repeat_word(from.data) : vec_load_upto((const float *)from.data + i, columns - i);
            vec_store_upto((float *)to.data + i, x, room - i);
        }
    }
}

static void copy_words(lt_grid to, lt_grid from, int64_t rows, int64_t columns) {
    if (to.column_stride == sizeof(float) && from.column_stride == 0) {
        copy_into_rows(to, from, rows, columns, true);
    } else if (to.column_stride == sizeof(float) && from.column_stride == sizeof(float)) {
        copy_into_rows(to, from, rows, columns, false);
    } else {
        for (int64_t row = 0; row < rows; row++, to.data += to.row_stride, from.data += from.row_stride)
            for (int64_t i = 0; i < columns; i++)
                memcpy(to.data + i * to.column_stride, from.data + i * from.column_stride, sizeof(float));
    }
}

const lt_function_kernels LT_THIS_ISA(lt_function_kernels) = {
    .on_floats =
        {
            [LT_FN_NEG] = negate,
            [LT_FN_ABS] = absolute,
            [LT_FN_SIGN] = sign,
            [LT_FN_FLOOR] = round_down,
            [LT_FN_CEIL] = round_up,
            [LT_FN_ROUND] = round_even,
            [LT_FN_SQRT] = square_root,
            [LT_FN_EXP] = exponential,
            [LT_FN_EXPM1] = exponential_less_one,
            [LT_FN_LOG] = logarithm,
            [LT_FN_SIGMOID] = sigmoid,
            [LT_FN_TANH] = hyperbolic_tangent,
            [LT_FN_ERF] = error_function,
            [LT_FN_SOFTPLUS] = softplus,
            [LT_FN_SIN] = sine,
            [LT_FN_COS] = cosine,
            [LT_FN_SWISH] = swish,
            [LT_FN_HARD_SWISH] = hard_swish,
            [LT_FN_GELU] = gelu,
            [LT_FN_ADD] = add,
            [LT_FN_SUB] = subtract,
            [LT_FN_MUL] = multiply,
            [LT_FN_DIV] = divide,
            [LT_FN_POW] = power,
            [LT_FN_MIN] = minimum,
            [LT_FN_MAX] = maximum,
            [LT_FN_LEAKY] = leaky,
            [LT_FN_GATE] = gate,
            [LT_FN_EQUAL] = equal,
            [LT_FN_LESS] = less,
            [LT_FN_LESS_EQUAL] = less_equal,
            [LT_FN_SELECT] = select_floats,
        },
    .on_int32 = INTEGER_TABLE(32),
    .on_int64 = INTEGER_TABLE(64),
    .on_bools = {[LT_FN_AND] = both, [LT_FN_OR] = either},
    .affine = {[CENTRE | SCALE] = standardise,
               [SCALE | SHIFT] = multiply_add,
               [CENTRE | SCALE | SHIFT] = normalise,
               [CENTRE | SCALE | SCALE_AGAIN | SHIFT] = normalise_twice},
    .to_floats = {[LT_U8] = bytes_to_floats,
                  [LT_BOOL] = bytes_to_floats,
                  [LT_I8] = signed_bytes_to_floats,
                  [LT_I32] = integers_to_floats},
    .from_floats = {[LT_U8] = floats_to_bytes, [LT_I8] = floats_to_signed_bytes, [LT_I64] = floats_to_longs},
    .copy_words = copy_words,
};

/* Maps, reductions and random numbers. */
#include <math.h>

#include "ops/elementwise/expression.h"
#include "ops/elementwise/random.h"
#include "ops/reduce/reduce.h"
#include "support/naive.h"

static bool is_signed(lt_dtype dtype) {
    return dtype >= LT_I8 && dtype <= LT_I64;
}

static uint64_t bits_of(double whole) {
    return whole < 0 ? (uint64_t)(int64_t)whole : (uint64_t)fmin(whole, 0x1.fffffffffffffp63);
}

static double wrapped(lt_dtype dtype, uint64_t bits) {
    int unused = 64 - 8 * lt_dtype_bytes(dtype);
    if (dtype == LT_BOOL)
        return bits != 0;
    return is_signed(dtype) ? (double)((int64_t)(bits << unused) >> unused) : (double)(bits << unused >> unused);
}

/* Casts a real to `dtype`, with saturation. */
static double saturated(lt_dtype dtype, double x) {
    if (lt_dtype_is_float(dtype) || dtype == LT_BOOL)
        return dtype == LT_BOOL ? x != 0 : x;
    double above = ldexp(1, 8 * lt_dtype_bytes(dtype) - is_signed(dtype));
    return isnan(x) ? 0 : fmax(is_signed(dtype) ? -above : 0, fmin(trunc(x), above - 1));
}

double naive_real_function(lt_function function, double a, double b, double c) {
    static double (*const library[LT_FN_COUNT])(double) = {
        [LT_FN_ABS] = fabs,   [LT_FN_FLOOR] = floor, [LT_FN_CEIL] = ceil,   [LT_FN_ROUND] = rint,
        [LT_FN_SQRT] = sqrt,  [LT_FN_EXP] = exp,     [LT_FN_LOG] = log,     [LT_FN_TANH] = tanh,
        [LT_FN_ERF] = erf,    [LT_FN_SIN] = sin,     [LT_FN_COS] = cos,     [LT_FN_TAN] = tan,
        [LT_FN_ASIN] = asin,  [LT_FN_ACOS] = acos,   [LT_FN_ATAN] = atan,   [LT_FN_SINH] = sinh,
        [LT_FN_COSH] = cosh,  [LT_FN_ASINH] = asinh, [LT_FN_ACOSH] = acosh, [LT_FN_ATANH] = atanh,
        [LT_FN_EXPM1] = expm1};
    switch (function) {
    case LT_FN_SIGMOID:
        return 1 / (1 + exp(-a));
    case LT_FN_SOFTPLUS:
        return a > 40 ? a : log1p(exp(a));
    case LT_FN_SWISH:
        return a * (1 / (1 + exp(-a)));
    case LT_FN_HARD_SWISH:
        return a * (fmin(fmax(a + 3, 0), 6) / 6);
    case LT_FN_GELU:
        return a < -800 ? 0 : a * erfc(-a / sqrt(2)) / 2;
    case LT_FN_MOD:
        return fmod(a, b) + (fmod(a, b) * b < 0 ? b : 0);
    case LT_FN_FMOD:
        return fmod(a, b);
    case LT_FN_POW:
        return pow(a, b);
    default:
        break;
    }
    bool either_nan = isnan(a) || isnan(b);
    const double plain[LT_FN_COUNT] = {[LT_FN_CAST] = a,
                                       [LT_FN_NEG] = -a,
                                       [LT_FN_SIGN] = isnan(a) ? a : (a > 0) - (a < 0),
                                       [LT_FN_ADD] = a + b,
                                       [LT_FN_SUB] = a - b,
                                       [LT_FN_MUL] = a * b,
                                       [LT_FN_DIV] = a / b,
                                       [LT_FN_MIN] = either_nan ? NAN
                                                     : a < b    ? a
                                                                : b,
                                       [LT_FN_MAX] = either_nan ? NAN
                                                     : a < b    ? b
                                                                : a,
                                       [LT_FN_LEAKY] = a > 0 ? a : a * b,
                                       [LT_FN_GATE] = b <= 0 ? 0 : a,
                                       [LT_FN_SURROGATE] = a,
                                       [LT_FN_EQUAL] = a == b,
                                       [LT_FN_LESS] = a < b,
                                       [LT_FN_LESS_EQUAL] = a <= b,
                                       [LT_FN_SELECT] = a != 0 ? b : c};
    return library[function] ? library[function](a) : plain[function];
}

static double whole_power(lt_dtype dtype, double base, double exponent) {
    uint64_t product = 1;
    for (int64_t i = 0; i < (int64_t)exponent; i++)
        product *= bits_of(base);
    return exponent >= 0 ? wrapped(dtype, product) : base == 0 ? 0 : trunc(pow(base, exponent));
}

static double integer_function(lt_function function, lt_dtype dtype, double a, double b, double c) {
    uint64_t x = bits_of(a), y = bits_of(b);
    switch (function) {
    case LT_FN_NOT:
        return dtype == LT_BOOL ? a == 0 : wrapped(dtype, ~x);
    case LT_FN_AND:
        return wrapped(dtype, x & y);
    case LT_FN_OR:
        return wrapped(dtype, x | y);
    case LT_FN_XOR:
        return wrapped(dtype, x ^ y);
    case LT_FN_SHIFT_LEFT:
        return y < 64 ? wrapped(dtype, x << y) : 0;
    case LT_FN_SHIFT_RIGHT:
        return floor(ldexp(a, y < 64 ? -(int)y : -64));
    case LT_FN_POW:
        return whole_power(dtype, a, b);
    default:
        break;
    }
    double real = naive_real_function(function, a, b, c);
    if (function == LT_FN_CAST)
        return wrapped(dtype, x);
    if (function >= LT_FN_SQRT && function <= LT_FN_GELU)
        return saturated(dtype, real);
    return isfinite(real) ? wrapped(dtype, bits_of(trunc(real))) : 0;
}

static double term_value(const lt_node *node, const lt_term *term, const double *known) {
    double a = known[term->operands[0]], b = known[term->operands[1]], c = known[term->operands[2]];
    if (!lt_dtype_is_float(lt_operand_dtype(node, term)) && !lt_dtype_is_float(term->dtype))
        return integer_function(term->function, term->dtype, a, b, c);
    double value = saturated(term->dtype, naive_real_function(term->function, a, b, c));
    return term->function == LT_FN_CAST ? naive_round(term->dtype, value) : value;
}

void naive_map(const lt_node *node, double *const *values, double *out) {
    const lt_expression *expression = node->attrs;
    for (int64_t position = 0, count = lt_shape_elements(&node->shape); position < count; position++) {
        int64_t index[LT_MAX_RANK];
        double known[LT_MAX_VALUES];
        naive_index(&node->shape, position, index);
        for (int i = 0; i < node->input_count; i++)
            known[i] = naive_at(values, node->inputs[i], index);
        for (int i = 0; i < expression->term_count; i++)
            out[position] = known[LT_FIRST_TERM + i] = term_value(node, &expression->terms[i], known);
    }
}

static int64_t extreme_index(lt_reduction reduction, const double *terms, int64_t count) {
    bool least = reduction == LT_REDUCE_MIN || reduction == LT_REDUCE_ARGMIN || reduction == LT_REDUCE_ARGMIN_LAST;
    bool last = reduction == LT_REDUCE_ARGMIN_LAST || reduction == LT_REDUCE_ARGMAX_LAST;
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++) {
        bool tie = terms[i] == terms[best] || (isnan(terms[i]) && isnan(terms[best]));
        if (tie ? last : isnan(terms[i]) || (least ? terms[i] < terms[best] : terms[i] > terms[best]))
            best = i;
    }
    return best;
}

static double folded(lt_function function, lt_dtype dtype, const double *terms, int64_t count) {
    double real = function == LT_FN_MUL;
    uint64_t bits = function == LT_FN_MUL;
    for (int64_t i = 0; i < count; i++) {
        real = function == LT_FN_MUL ? real * terms[i] : real + terms[i];
        if (!lt_dtype_is_float(dtype))
            bits = function == LT_FN_MUL ? bits * bits_of(terms[i]) : bits + bits_of(terms[i]);
    }
    return lt_dtype_is_float(dtype) ? real : wrapped(dtype, bits);
}

static double reduced(lt_reduction reduction, lt_dtype dtype, const double *terms, int64_t count) {
    if (reduction == LT_REDUCE_SUM || reduction == LT_REDUCE_PRODUCT)
        return folded(reduction == LT_REDUCE_SUM ? LT_FN_ADD : LT_FN_MUL, dtype, terms, count);
    if (reduction >= LT_REDUCE_ARGMIN)
        return (double)extreme_index(reduction, terms, count);
    if (reduction >= LT_REDUCE_MIN && count > 0)
        return terms[extreme_index(reduction, terms, count)];
    if (dtype == LT_BOOL && count == 0)
        return reduction == LT_REDUCE_MIN;
    if (reduction >= LT_REDUCE_MIN)
        return saturated(dtype, reduction == LT_REDUCE_MIN ? INFINITY : -INFINITY);
    double mean = folded(LT_FN_ADD, LT_F64, terms, count) / (double)count, squares = 0;
    for (int64_t i = 0; i < count; i++)
        squares += (terms[i] - mean) * (terms[i] - mean);
    double result = reduction == LT_REDUCE_MEAN ? mean : squares / (double)count;
    return saturated(dtype, dtype == LT_BOOL ? trunc(result) : result);
}

void naive_reduce(const lt_node *node, double *const *values, double *out) {
    const lt_reduce_attrs *attrs = node->attrs;
    const lt_node *x = node->inputs[0];
    int64_t outputs = lt_shape_elements(&node->shape), count = outputs ? lt_shape_elements(&x->shape) / outputs : 0;
    double *terms = test_malloc((size_t)(count + 1) * sizeof *terms);
    for (int64_t position = 0; position < outputs; position++) {
        lt_region summed = lt_region_whole(&x->shape);
        int64_t index[LT_MAX_RANK];
        naive_index(&node->shape, position, index);
        for (int axis = 0; axis < summed.rank; axis++) {
            if (!(attrs->axes >> axis & 1)) {
                summed.lo[axis] = index[axis];
                summed.hi[axis] = index[axis] + 1;
            }
        }
        for (int64_t i = 0; i < count; i++, lt_region_next(&summed, summed.rank, index))
            terms[i] = naive_at(values, x, index);
        out[position] = reduced(attrs->reduction, x->dtype, terms, count);
    }
    test_free(terms);
}

void naive_random(const lt_node *node, double *const *values, double *out) {
    const lt_random_attrs *attrs = node->attrs;
    int64_t seed = (int64_t)values[node->inputs[0]->id][0];
    for (int64_t i = 0, count = lt_shape_elements(&node->shape); i < count; i++) {
        int64_t index[LT_MAX_RANK], position = 0;
        naive_index(&node->shape, i, index);
        for (int axis = 0; axis < node->shape.rank; axis++)
            position += index[axis] * attrs->axes[axis].stride;
        out[i] = lt_uniform(lt_random_key(seed, attrs->stream, position), (uint32_t)position);
    }
}

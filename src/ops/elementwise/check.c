#include "ops/elementwise/check.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "ops/common.h"
#include "ops/elementwise/map.h"

/* ---- What a type holds ---- */

typedef struct range {
    int64_t lowest;
    uint64_t highest;
} range;

static range range_of(lt_dtype integer) {
    int bits = 8 * lt_dtype_bytes(integer);
    if (integer == LT_BOOL)
        return (range){0, 1};
    if (integer == LT_I8 || integer == LT_I16 || integer == LT_I32 || integer == LT_I64)
        return (range){-(INT64_MAX >> (64 - bits)) - 1, INT64_MAX >> (64 - bits)};
    return (range){0, UINT64_MAX >> (64 - bits)};
}

/* The least magnitude that rounds to infinity. */
static double overflow_of(lt_dtype real) {
    return real == LT_F16 ? 0x1.ffep15 : real == LT_BF16 ? 0x1.ffp127 : real == LT_F32 ? 0x1.ffffffp127 : INFINITY;
}

static bool holds_every(lt_dtype to, lt_dtype from) {
    if (lt_dtype_is_float(from))
        return lt_dtype_is_float(to) && overflow_of(from) <= overflow_of(to);
    if (lt_dtype_is_float(to))
        return (double)range_of(from).highest < overflow_of(to);
    return range_of(to).lowest <= range_of(from).lowest && range_of(from).highest <= range_of(to).highest;
}

/* ---- The rules. Each function returns the index of the first number that breaks its rule, or `count`. ---- */

static int64_t first_overflow(const lt_number *reals, int64_t count, double overflow) {
    int64_t i = 0;
    while (i < count && !(fabs(reals[i].real) >= overflow && isfinite(reals[i].real)))
        i++;
    return i;
}

static int64_t first_not_whole(const lt_number *reals, int64_t count, range held) {
    const double lowest = (double)held.lowest, above = (double)held.highest + 1;
    for (int64_t i = 0; i < count; i++) {
        double x = reals[i].real;
        /* From 2^52 on, every double is whole. */
        if (!(x >= lowest && x < above) || (fabs(x) < 0x1p52 && (double)(int64_t)x != x))
            return i;
    }
    return count;
}

static int64_t first_outside(lt_dtype from, const lt_number *integers, int64_t count, range held, uint64_t also_held) {
    for (int64_t i = 0; i < count; i++) {
        lt_number x = integers[i];
        bool negative = from != LT_U64 && x.integer < 0;
        if (negative ? x.integer < held.lowest : x.bits > held.highest && x.bits != also_held)
            return i;
    }
    return count;
}

static int64_t first_misfit(const lt_node *node, const lt_number *numbers, int64_t count) {
    lt_dtype from = node->dtype, to = ((const lt_type_check_attrs *)node->attrs)->dtype;
    if (lt_dtype_is_float(from))
        return lt_dtype_is_float(to) ? first_overflow(numbers, count, overflow_of(to))
                                     : first_not_whole(numbers, count, range_of(to));
    if (lt_dtype_is_float(to)) { /* Only float16 has a smaller range than some integer type. */
        int64_t highest = (int64_t)overflow_of(LT_F16) - 1;
        return first_outside(from, numbers, count, (range){-highest, (uint64_t)highest}, 0);
    }
    bool is_picture = to == LT_BOOL && (from == LT_U8 || from == LT_U16);
    return first_outside(from, numbers, count, range_of(to), is_picture ? range_of(from).highest : 0);
}

/* The comparisons are written so that NaN fails them. */
static int64_t first_out_of_range(const lt_node *node, const lt_number *numbers, int64_t count) {
    const lt_range_check_attrs *attrs = node->attrs;
    const double lowest = (double)attrs->lowest, highest = (double)attrs->highest;
    const bool whole = node->dtype == LT_I64;
    int64_t i = 0;
    while (i < count && (whole ? numbers[i].integer >= attrs->lowest && numbers[i].integer <= attrs->highest
                               : numbers[i].real >= lowest && numbers[i].real <= highest))
        i++;
    return i;
}

int64_t lt_first_violation(const lt_node *node, const lt_number *numbers, int64_t count) {
    return node->op == &lt_op_type_check ? first_misfit(node, numbers, count)
                                         : first_out_of_range(node, numbers, count);
}

/* ---- Errors ---- */

typedef struct number_string {
    char text[32];
} number_string;

/* Prints a number with all the digits that its type has. */
static number_string number_text(lt_dtype dtype, lt_number number) {
    number_string result;
    if (lt_dtype_is_float(dtype))
        (void)snprintf(result.text, sizeof result.text, "%.*g", dtype == LT_F64 ? 17 : 9,
                       isnan(number.real) ? NAN : number.real);
    else if (dtype == LT_U64)
        (void)snprintf(result.text, sizeof result.text, "%" PRIu64, number.bits);
    else
        (void)snprintf(result.text, sizeof result.text, "%" PRId64, number.integer);
    return result;
}

lt_status lt_fail_check(const lt_node *node, lt_number violation, lt_error *error) {
    number_string value = number_text(node->dtype, violation);
    if (node->op == &lt_op_range_check) {
        const lt_range_check_attrs *attrs = node->attrs;
        return lt_fail(error, LT_ERROR_DATA, "%s %s is out of range: it must be from %" PRId64 " to %" PRId64,
                       attrs->subject, value.text, attrs->lowest, attrs->highest);
    }
    lt_dtype to = ((const lt_type_check_attrs *)node->attrs)->dtype;
    if (lt_dtype_is_float(to))
        return lt_fail(error, LT_ERROR_DATA, "the value %s is too large for %s", value.text, lt_dtype_text(to));
    return lt_fail(error, LT_ERROR_DATA,
                   "the value %s does not fit %s, which holds the whole numbers from %" PRId64 " to %" PRIu64,
                   value.text, lt_dtype_text(to), range_of(to).lowest, range_of(to).highest);
}

/* ---- The primitives ---- */

static lt_status check_infer(lt_node *node, lt_error *error) {
    (void)error;
    node->dtype = node->inputs[0]->dtype;
    node->shape = node->inputs[0]->shape;
    return LT_OK;
}

static lt_node *check_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    (void)graph, (void)node, (void)input;
    return gradient;
}

const lt_op lt_op_type_check = {
    .kind = LT_OP_TYPE_CHECK,
    .name = "type_check",
    .attrs_bytes = sizeof(lt_type_check_attrs),
    .infer = check_infer,
    .needs = lt_needs_same_region,
    .grad = check_grad,
    .reorder = lt_reorder_freely,
};

const lt_op lt_op_range_check = {
    .kind = LT_OP_RANGE_CHECK,
    .name = "range_check",
    .attrs_bytes = sizeof(lt_range_check_attrs),
    .infer = check_infer,
    .needs = lt_needs_same_region,
    .grad = check_grad,
    .reorder = lt_reorder_freely,
};

lt_node *lt_checked_cast(lt_graph *graph, lt_node *x, lt_dtype dtype, int tensor) {
    if (x && !holds_every(dtype, x->dtype))
        x = lt_graph_add(graph, &lt_op_type_check, &(lt_type_check_attrs){dtype, tensor}, &x, 1);
    return lt_cast(graph, x, dtype);
}

int lt_checked_tensor(const lt_node *node) {
    return node->op == &lt_op_type_check ? ((const lt_type_check_attrs *)node->attrs)->tensor : LT_NOT_A_CHECK;
}

lt_node *lt_range_check(lt_graph *graph, lt_node *x, int64_t lowest, int64_t highest, const char *subject) {
    if (x && x->dtype != LT_I64 && x->dtype != LT_F32 && x->dtype != LT_F64)
        return lt_graph_fail(graph, LT_ERROR_DATA, "a range check takes int64, float32 or float64, not %s",
                             lt_dtype_text(x->dtype));
    lt_range_check_attrs attrs = {.lowest = lowest, .highest = highest};
    (void)snprintf(attrs.subject, sizeof attrs.subject, "%s", subject);
    return lt_graph_add(graph, &lt_op_range_check, &attrs, &x, 1);
}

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

/* ---- The rules ---- */

static lt_check_rule type_rule(lt_dtype from, lt_dtype to) {
    if (lt_dtype_is_float(to)) {
        double high = nextafter(overflow_of(to), 0);
        int64_t highest = (int64_t)overflow_of(LT_F16) - 1; /* Only float16 has less range than some integer type. */
        return (lt_check_rule){-high, high, .infinite = true, .lowest = -highest, .highest = highest};
    }
    range held = range_of(to);
    bool is_picture = to == LT_BOOL && (from == LT_U8 || from == LT_U16);
    return (lt_check_rule){.low = (double)held.lowest,
                           .high = nextafter((double)held.highest + 1, 0),
                           .whole = true,
                           .lowest = held.lowest,
                           .highest = from != LT_U64 && held.highest > INT64_MAX ? INT64_MAX : held.highest,
                           .also_held = is_picture ? range_of(from).highest : 0};
}

lt_check_rule lt_check_rule_of(const lt_node *node) {
    if (node->op == &lt_op_type_check)
        return type_rule(node->dtype, ((const lt_type_check_attrs *)node->attrs)->dtype);
    const lt_range_check_attrs *attrs = node->attrs;
    return (lt_check_rule){(double)attrs->lowest, (double)attrs->highest, .lowest = attrs->lowest,
                           .highest = (uint64_t)attrs->highest};
}

static bool real_keeps(const lt_check_rule *rule, double x) {
    if (!(x >= rule->low && x <= rule->high))
        return rule->infinite && !isfinite(x);
    /* From 2^52 on, every double is whole. */
    return !rule->whole || fabs(x) >= 0x1p52 || (double)(int64_t)x == x;
}

static bool integer_keeps(const lt_check_rule *rule, lt_dtype dtype, lt_number x) {
    if (dtype == LT_U64)
        return x.bits <= rule->highest;
    return (x.integer >= rule->lowest && x.integer <= (int64_t)rule->highest) ||
           (rule->also_held != 0 && x.bits == rule->also_held);
}

int64_t lt_first_violation(const lt_node *node, const lt_number *numbers, int64_t count) {
    const lt_check_rule rule = lt_check_rule_of(node);
    const lt_dtype dtype = node->dtype;
    int64_t i = 0;
    if (lt_dtype_is_float(dtype))
        while (i < count && real_keeps(&rule, numbers[i].real))
            i++;
    else
        while (i < count && integer_keeps(&rule, dtype, numbers[i]))
            i++;
    return i;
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

/* The primitive that copies a tensor, and fails at a value that another type cannot hold. */
#include "ops/elementwise/check.h"

#include <inttypes.h>
#include <math.h>

#include "ops/checked_copy.h"
#include "ops/elementwise/map.h"

typedef struct check_attrs {
    lt_dtype dtype; /* that has to hold the values */
    int tensor;
} check_attrs;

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

/* Each of these four returns the index of the first number that does not fit, or `count`. */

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
    lt_dtype from = node->dtype, to = ((const check_attrs *)node->attrs)->dtype;
    if (lt_dtype_is_float(from))
        return lt_dtype_is_float(to) ? first_overflow(numbers, count, overflow_of(to))
                                     : first_not_whole(numbers, count, range_of(to));
    if (lt_dtype_is_float(to)) { /* only float16 is narrower than an integer type */
        int64_t highest = (int64_t)overflow_of(LT_F16) - 1;
        return first_outside(from, numbers, count, (range){-highest, (uint64_t)highest}, 0);
    }
    bool is_picture = to == LT_BOOL && (from == LT_U8 || from == LT_U16);
    return first_outside(from, numbers, count, range_of(to), is_picture ? range_of(from).highest : 0);
}

/* ---- The primitive ---- */

static lt_status check_run(const lt_call *call, lt_error *error) {
    lt_number misfit;
    if (lt_checked_copy(call, first_misfit, &misfit))
        return LT_OK;
    lt_dtype to = ((const check_attrs *)call->node->attrs)->dtype;
    lt_number_string value = lt_number_text(call->node->dtype, misfit);
    if (lt_dtype_is_float(to))
        return lt_fail(error, LT_ERROR_DATA, "the value %s is too large for %s", value.text, lt_dtype_text(to));
    return lt_fail(error, LT_ERROR_DATA,
                   "the value %s does not fit %s, which holds the whole numbers from %" PRId64 " to %" PRIu64,
                   value.text, lt_dtype_text(to), range_of(to).lowest, range_of(to).highest);
}

static const lt_op check_op = {
    .kind = LT_OP_TYPE_CHECK,
    .name = "type_check",
    .attrs_bytes = sizeof(check_attrs),
    LT_CHECKED_COPY_MEMBERS,
};

const lt_kernel lt_cpu_type_check = {.cost = lt_checked_copy_cost, .run = check_run};

lt_node *lt_checked_cast(lt_graph *graph, lt_node *x, lt_dtype dtype, int tensor) {
    if (x && !holds_every(dtype, x->dtype))
        x = lt_graph_add(graph, &check_op, &(check_attrs){dtype, tensor}, &x, 1);
    return lt_cast(graph, x, dtype);
}

int lt_checked_tensor(const lt_node *node) {
    return node->op == &check_op ? ((const check_attrs *)node->attrs)->tensor : LT_NOT_A_CHECK;
}

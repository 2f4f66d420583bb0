/* The primitive that copies a tensor, and fails at a value that another type cannot hold. */
#include "ops/check.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernels/elements.h"
#include "ops/map.h"
#include "ops/rows.h"

#define ELEMENT_SECONDS 1e-9
#define CHUNK_ELEMENTS 256

enum { IN, OUT };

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

static int64_t first_misfit(lt_dtype from, lt_dtype to, const lt_number *numbers, int64_t count) {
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

static lt_status refuse(lt_dtype from, lt_dtype to, lt_number misfit, lt_error *error) {
    char value[32];
    if (lt_dtype_is_float(from))
        (void)snprintf(value, sizeof value, "%.*g", from == LT_F64 ? 17 : 9, isnan(misfit.real) ? NAN : misfit.real);
    else if (from == LT_U64)
        (void)snprintf(value, sizeof value, "%" PRIu64, misfit.bits);
    else
        (void)snprintf(value, sizeof value, "%" PRId64, misfit.integer);
    if (lt_dtype_is_float(to))
        return lt_fail(error, LT_ERROR_DATA, "the value %s is too large for %s", value, lt_dtype_text(to));
    return lt_fail(error, LT_ERROR_DATA,
                   "the value %s does not fit %s, which holds the whole numbers from %" PRId64 " to %" PRIu64, value,
                   lt_dtype_text(to), range_of(to).lowest, range_of(to).highest);
}

/* ---- The primitive ---- */

typedef struct job {
    const lt_call *call;
    lt_dtype from, to;
    atomic_bool failed;
    lt_number misfit; /* written by the thread that sets `failed` */
} job;

static lt_status check_infer(lt_node *node, lt_error *error) {
    (void)error;
    node->dtype = node->inputs[0]->dtype;
    node->shape = node->inputs[0]->shape;
    return LT_OK;
}

static void check_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    (void)node, (void)input;
    *need = *region;
}

static double check_seconds(const lt_shape *extent) {
    return (double)lt_shape_elements(extent) * ELEMENT_SECONDS;
}

static bool check_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                       lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_call_seconds(machine, check_seconds(extent)) + lt_cut_rows_seconds(&node->shape, extent);
    return true;
}

static void check_chunk(job *work, const char *in, char *out, int64_t count) {
    lt_number numbers[CHUNK_ELEMENTS];
    lt_widen(work->from, in, numbers, count);
    int64_t first = first_misfit(work->from, work->to, numbers, count);
    if (first < count && !atomic_exchange(&work->failed, true))
        work->misfit = numbers[first];
    memcpy(out, in, (size_t)(count * lt_dtype_bytes(work->from)));
}

static void check_block(void *context, lt_block *block) {
    job *work = context;
    const int row = block->rank - 1;
    const int64_t in_step = block->stride[IN][row], out_step = block->stride[OUT][row];
    const int64_t chunk = in_step == lt_dtype_bytes(work->from) && out_step == in_step ? CHUNK_ELEMENTS : 1;
    int64_t index[LT_MAX_RANK] = {0};
    do {
        for (int64_t at = 0; at < block->size[row]; at += chunk)
            check_chunk(work, block->data[IN] + at * in_step, block->data[OUT] + at * out_step,
                        lt_min(chunk, block->size[row] - at));
    } while (lt_block_next(block, row, index));
}

static void check_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    const lt_call *call = ((job *)context)->call;
    lt_operand operands[] = {[IN] = {&call->inputs[0], 0}, [OUT] = {&call->output, 0}};
    lt_for_blocks(part, operands, LT_COUNT(operands), check_block, context);
}

static lt_status check_run(const lt_call *call, lt_error *error) {
    job work = {.call = call, .from = call->node->dtype, .to = ((const check_attrs *)call->node->attrs)->dtype};
    lt_shape extent = lt_region_extent(&call->region);
    lt_for_parts(call->threads, &call->region, LT_ALL_AXES, lt_part_count(call, check_seconds(&extent)), check_part,
                 &work);
    return atomic_load(&work.failed) ? refuse(work.from, work.to, work.misfit, error) : LT_OK;
}

static lt_node *check_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    (void)graph, (void)node, (void)input;
    return gradient;
}

static bool check_reorder(const lt_node *node, int rank, const int *axis_of, void *attrs) {
    (void)node, (void)rank, (void)axis_of, (void)attrs;
    return true;
}

static const lt_op check_op = {
    .name = "check",
    .attrs_bytes = sizeof(check_attrs),
    .infer = check_infer,
    .needs = check_needs,
    .cost = check_cost,
    .run = check_run,
    .grad = check_grad,
    .reorder = check_reorder,
};

lt_node *lt_checked_cast(lt_graph *graph, lt_node *x, lt_dtype dtype, int tensor) {
    if (x && !holds_every(dtype, x->dtype))
        x = lt_graph_add(graph, &check_op, &(check_attrs){dtype, tensor}, &x, 1);
    return lt_cast(graph, x, dtype);
}

int lt_checked_tensor(const lt_node *node) {
    return node->op == &check_op ? ((const check_attrs *)node->attrs)->tensor : LT_NOT_A_CHECK;
}

/* A call is cut into tiles of outputs, or where the outputs are few, into slabs of terms. The cuts depend on the
 * region alone, never on the threads, so that neither does the result. */
#include "ops/reduce/reduce.h"

#include <float.h>
#include <string.h>

#include "backends/cpu/blocks.h"
#include "backends/script/sizes.h"
#include "ops/copy/arrange.h"
#include "ops/elementwise/iota.h"
#include "ops/gradient.h"
#include "ops/reduce_block.h"

#define TILE_OUTPUTS 256 /* lt_divide may give twice as many */
#define THIN_TILE 64     /* outputs: no tile is made thinner for the sake of threads */
#define THIN_SLAB 128    /* and no slab has fewer terms */
#define SLAB_TALLIES 1024
#define PART_ELEMENTS 24576
#define MAX_PARTS 32
#define NEARBY_NODES 8

static bool is_summed(const lt_node *node, int axis) {
    return ((const lt_reduce_attrs *)node->attrs)->axes >> axis & 1;
}

static lt_reducer reducer_of(const lt_node *node) {
    lt_dtype dtype = node->inputs[0]->dtype;
    return (lt_reducer){((const lt_reduce_attrs *)node->attrs)->reduction, lt_dtype_widens(dtype) ? LT_F32 : dtype};
}

static bool is_one_axis(unsigned axes) {
    return axes != 0 && (axes & (axes - 1)) == 0;
}

static lt_status reduce_infer(lt_node *node, lt_error *error) {
    const lt_reduce_attrs *attrs = node->attrs;
    const lt_node *x = node->inputs[0];
    bool finds_index = lt_reduction_finds_index(attrs->reduction);
    if (attrs->axes >> x->shape.rank)
        return lt_fail(error, LT_ERROR_DATA, "a reduction names an axis that %s lacks", lt_shape_text(&x->shape).text);
    if (finds_index && !is_one_axis(attrs->axes))
        return lt_fail(error, LT_ERROR_DATA, "the index of an extreme is taken along exactly one axis");
    node->dtype = finds_index ? LT_I64 : reducer_of(node).dtype;
    node->shape = node->domain = x->shape;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (is_summed(node, axis))
            node->shape.dims[axis] = 1;
    if (finds_index && lt_shape_elements(&x->shape) == 0 && lt_shape_elements(&node->shape) > 0)
        return lt_fail(error, LT_ERROR_DATA, "an empty axis of %s has no extreme", lt_shape_text(&x->shape).text);
    return LT_OK;
}

static void reduce_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    (void)node, (void)input;
    *need = *region;
}

typedef struct workload {
    int64_t outputs, terms; /* of each output */
    int64_t parts;          /* that so many elements are worth */
    double seconds;         /* on one thread */
} workload;

static workload workload_of(const lt_node *node, const lt_machine *machine, const lt_shape *extent) {
    workload load = {.outputs = 1, .terms = 1, .parts = 1};
    for (int axis = 0; axis < extent->rank; axis++)
        *(is_summed(node, axis) ? &load.terms : &load.outputs) *= extent->dims[axis];
    int64_t elements = load.outputs * load.terms;
    while (load.parts < MAX_PARTS && elements >= 2 * load.parts * PART_ELEMENTS)
        load.parts *= 2;
    lt_reducer reducer = reducer_of(node);
    double per_vector = reducer.reduction <= LT_REDUCE_MEAN ? 0.9 : 1.4;
    double per_term = lt_has_tally_kernels(reducer) ? per_vector * lt_vector_share(machine) : 4;
    load.seconds = 1e-9 * (per_term * (double)elements + 5 * (double)load.outputs + 100);
    return load;
}

static bool reduce_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                        lt_cost *cost) {
    (void)algorithm;
    workload load = workload_of(node, machine, extent);
    int64_t for_slabs = lt_min(2 * load.parts * load.outputs, SLAB_TALLIES);
    int64_t for_tiles = load.outputs > TILE_OUTPUTS ? lt_call_threads(machine, load.seconds) * 2 * TILE_OUTPUTS : 0;
    bool whole = load.outputs <= TILE_OUTPUTS && load.parts == 1;
    cost->seconds = lt_call_seconds(whole ? &(lt_machine){.hardware.threads = 1} : machine, load.seconds) +
                    lt_cut_rows_seconds(&node->domain, extent);
    cost->scratch_bytes = lt_max(for_slabs, for_tiles) * (int64_t)sizeof(lt_tally);
    return true;
}

/* The outputs that a region of the domain belongs to. */
static lt_region outputs_of(const lt_node *node, const lt_region *region) {
    lt_region outputs = *region;
    for (int axis = 0; axis < region->rank; axis++) {
        if (is_summed(node, axis)) {
            outputs.lo[axis] = 0;
            outputs.hi[axis] = 1;
        }
    }
    return outputs;
}

/* Fills `tallies`, row-major over the outputs, from the terms in `region`. */
static void tally_region(const lt_call *call, const lt_region *region, lt_tally *tallies) {
    const lt_reduce_attrs *attrs = call->node->attrs;
    lt_region outputs = outputs_of(call->node, region);
    lt_shape extent = lt_region_extent(&outputs);
    memset(tallies, 0, (size_t)lt_shape_elements(&extent) * sizeof *tallies);
    if (lt_region_empty(region))
        return;
    lt_view view = lt_view_dense(tallies, &outputs, sizeof *tallies);
    lt_block_operand operands[] = {{&call->inputs[0], 0}, {&view, attrs->axes}};
    lt_tallier tallier = {reducer_of(call->node), call->node->inputs[0]->dtype,
                          LT_TABLE_FOR(lt_tally_kernels, call->machine->hardware.isa)};
    lt_for_blocks(region, operands, LT_COUNT(operands), lt_tally_block, &tallier);
}

/* What becomes of a call's tallies. */
typedef struct delivery {
    lt_reducer reducer;
    int64_t first_index, result_bytes;
    bool first, last; /* of the calls for these outputs */
} delivery;

enum { FRESH, RESULTS, CARRIED };

static void deliver_block(void *context, lt_block *block) {
    const delivery *plan = context;
    int last = block->rank - 1;
    bool carries = block->operand_count > CARRIED;
    bool dense = block->stride[RESULTS][last] == plan->result_bytes &&
                 (!carries || block->stride[CARRIED][last] == sizeof(lt_tally));
    int64_t count = dense ? block->size[last] : 1, index[LT_MAX_RANK] = {0};
    do {
        lt_tally *fresh = (lt_tally *)block->data[FRESH], *total = carries ? (lt_tally *)block->data[CARRIED] : fresh;
        if (carries && plan->first)
            memcpy(total, fresh, (size_t)count * sizeof *total);
        else if (carries)
            lt_merge_tallies(plan->reducer, total, 1, fresh, count, plan->first_index);
        if (plan->last)
            lt_finish_tallies(plan->reducer, total, count, block->data[RESULTS]);
    } while (lt_block_next(block, dense ? last : block->rank, index));
}

static void deliver(const lt_call *call, const lt_region *region, lt_tally *tallies) {
    const lt_node *node = call->node;
    delivery plan = {reducer_of(node), 0, lt_dtype_bytes(node->dtype), true, true};
    for (int axis = 0; axis < region->rank; axis++) {
        if (is_summed(node, axis)) {
            plan.first_index += region->lo[axis];
            plan.first &= region->lo[axis] == 0;
            plan.last &= region->hi[axis] == node->domain.dims[axis];
        }
    }
    lt_region outputs = outputs_of(node, region), whole = lt_region_whole(&node->shape);
    lt_view fresh = lt_view_dense(tallies, &outputs, sizeof *tallies);
    lt_view carried = lt_view_dense(call->carry, &whole, sizeof *tallies);
    lt_block_operand operands[] = {[FRESH] = {&fresh, 0}, [RESULTS] = {&call->output, 0}, [CARRIED] = {&carried, 0}};
    lt_for_blocks(&outputs, operands, call->carry ? CARRIED + 1 : CARRIED, deliver_block, &plan);
}

static void run_tile(void *context, const lt_region *tile, int thread) {
    const lt_call *call = context;
    lt_tally *tallies = (lt_tally *)call->scratch + (int64_t)thread * 2 * TILE_OUTPUTS;
    tally_region(call, tile, tallies);
    deliver(call, tile, tallies);
}

typedef struct slabs {
    const lt_call *call;
    lt_division division;
    int64_t outputs;
} slabs;

static void run_slab(void *context, int64_t item, int thread) {
    (void)thread;
    const slabs *work = context;
    lt_region slab = lt_division_part(&work->division, item);
    tally_region(work->call, &slab, (lt_tally *)work->call->scratch + item * work->outputs);
}

static void run_slabs(const lt_call *call, const workload *load, lt_threads *threads) {
    const lt_reduce_attrs *attrs = call->node->attrs;
    int64_t count = lt_min(lt_min(load->parts, load->terms / THIN_SLAB), SLAB_TALLIES / 2 / load->outputs);
    slabs work = {call, lt_divide(&call->region, attrs->axes, count), load->outputs};
    lt_parallel_for(work.division.count > 1 ? threads : NULL, work.division.count, run_slab, &work);
    lt_tally *tallies = call->scratch;
    for (int64_t i = 1; i < work.division.count; i++)
        lt_merge_tallies(reducer_of(call->node), tallies, 1, tallies + i * load->outputs, load->outputs,
                         tallies->count);
    deliver(call, &call->region, tallies);
}

static lt_status reduce_run(const lt_call *call, lt_error *error) {
    (void)error;
    const lt_reduce_attrs *attrs = call->node->attrs;
    lt_shape extent = lt_region_extent(&call->region);
    workload load = workload_of(call->node, call->machine, &extent);
    lt_threads *threads = lt_part_count(call, load.seconds) > 1 ? call->threads : NULL;
    if (load.outputs <= TILE_OUTPUTS) {
        run_slabs(call, &load, threads);
    } else {
        int64_t tiles = lt_max(lt_ceil_div(load.outputs, TILE_OUTPUTS), lt_min(load.parts, load.outputs / THIN_TILE));
        lt_for_parts(threads, &call->region, ~attrs->axes, tiles, run_tile, (void *)call);
    }
    return LT_OK;
}

static bool reduce_reorder(const lt_node *node, int rank, const int *axis_of, void *attrs) {
    lt_reduce_attrs *reordered = attrs;
    reordered->axes = 0;
    for (int axis = 0; axis < rank; axis++)
        reordered->axes |= (unsigned)is_summed(node, axis_of[axis]) << axis;
    return !lt_reduction_finds_index(reordered->reduction) || is_one_axis(reordered->axes);
}

/* 1 at the first extreme in row-major order and 0 elsewhere, found one axis at a time from the last. */
static lt_node *first_extreme(lt_graph *graph, lt_reduction reduction, lt_node *x, unsigned axes) {
    lt_reduction finder = reduction == LT_REDUCE_MAX ? LT_REDUCE_ARGMAX : LT_REDUCE_ARGMIN;
    lt_dtype dtype = x->dtype;
    lt_node *mask = lt_scalar(graph, dtype, 1);
    for (int axis = x->shape.rank - 1; x && axis >= 0; axis--) {
        if (!(axes >> axis & 1) || x->shape.dims[axis] < 2)
            continue;
        lt_node *places = lt_laid_along(graph, lt_iota(graph, x->shape.dims[axis]), axis, x->shape.rank);
        lt_dtype exact = x->shape.dims[axis] <= 1 << FLT_MANT_DIG ? LT_F32 : LT_F64;
        lt_node *found = lt_cast(graph, lt_reduce(graph, finder, x, 1U << axis), exact);
        mask = lt_binary(graph, LT_FN_MUL, mask,
                         lt_cast(graph, lt_matches(graph, lt_cast(graph, places, exact), found), dtype));
        x = lt_reduce(graph, reduction, x, 1U << axis);
    }
    return mask;
}

/* Equal extremes share the gradient evenly. A recomputed input may round differently and so equal the saved extreme
 * nowhere, which is why its first extreme always counts. */
static lt_node *extreme_gradient(lt_graph *graph, lt_node *node, lt_node *gradient, unsigned axes) {
    lt_node *x = node->inputs[0];
    lt_node *first = first_extreme(graph, ((const lt_reduce_attrs *)node->attrs)->reduction, x, axes);
    /* A NaN is an extreme, though it equals nothing. */
    lt_node *equal = lt_masked(graph, lt_binary(graph, LT_FN_EQUAL, x, x), lt_matches(graph, x, node), 1);
    lt_node *hits = lt_binary(graph, LT_FN_MAX, equal, first);
    lt_node *share = lt_binary(graph, LT_FN_DIV, gradient, lt_reduce(graph, LT_REDUCE_SUM, hits, axes));
    return lt_binary(graph, LT_FN_MUL, hits, share);
}

static lt_node *product_gradient(lt_graph *graph, lt_node *x, lt_node *gradient, unsigned axes) {
    lt_factors own = lt_factors_of(graph, x), all;
    all.nonzero = lt_reduce(graph, LT_REDUCE_PRODUCT, own.nonzero, axes);
    all.zeros = lt_reduce(graph, LT_REDUCE_SUM, own.zeros, axes);
    return lt_binary(graph, LT_FN_MUL, lt_other_factors(graph, all, own), gradient);
}

/* A normalisation takes the mean just before the variance. Finding it saves a pass over the input. */
static lt_node *mean_beside(lt_graph *graph, const lt_node *variance) {
    lt_reduce_attrs attrs = {LT_REDUCE_MEAN, ((const lt_reduce_attrs *)variance->attrs)->axes, false};
    for (int id = variance->id - 1; id >= 0 && id >= variance->id - NEARBY_NODES; id--) {
        lt_node *node = graph->nodes[id];
        if (node->op == &lt_op_reduce && node->inputs[0] == variance->inputs[0] &&
            memcmp(node->attrs, &attrs, sizeof attrs) == 0)
            return node;
    }
    return lt_reduce(graph, LT_REDUCE_MEAN, variance->inputs[0], attrs.axes);
}

/* Not as x - mean, which the gradient of the scale has too: shared, that would be stored instead of merged into both.
 */
static lt_node *variance_gradient(lt_graph *graph, const lt_node *node, lt_node *gradient, double terms) {
    lt_node *slope = lt_by_number(graph, LT_FN_MUL, gradient, -2 / terms);
    return lt_binary(graph, LT_FN_MUL, lt_binary(graph, LT_FN_SUB, mean_beside(graph, node), node->inputs[0]), slope);
}

static lt_node *reduce_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    const lt_reduce_attrs *attrs = node->attrs;
    lt_node *x = node->inputs[input];
    double terms = (double)lt_max(workload_of(node, &(lt_machine){0}, &x->shape).terms, 1);
    switch (attrs->reduction) {
    case LT_REDUCE_SUM:
        return lt_broadcast(graph, gradient, &x->shape);
    case LT_REDUCE_MEAN:
        return lt_broadcast(graph, lt_by_number(graph, LT_FN_DIV, gradient, terms), &x->shape);
    case LT_REDUCE_VARIANCE:
        return variance_gradient(graph, node, gradient, terms);
    case LT_REDUCE_PRODUCT:
        return product_gradient(graph, x, gradient, attrs->axes);
    default:
        return attrs->cancels ? NULL : extreme_gradient(graph, node, gradient, attrs->axes);
    }
}

static void describe_reduce(const lt_node *node, lt_describer *to) {
    static const char *const names[] = {
        [LT_REDUCE_SUM] = "sum",
        [LT_REDUCE_MEAN] = "mean",
        [LT_REDUCE_VARIANCE] = "variance",
        [LT_REDUCE_PRODUCT] = "product",
        [LT_REDUCE_MIN] = "min",
        [LT_REDUCE_MAX] = "max",
        [LT_REDUCE_ARGMIN] = "argmin",
        [LT_REDUCE_ARGMAX] = "argmax",
        [LT_REDUCE_ARGMIN_LAST] = "argmin_last",
        [LT_REDUCE_ARGMAX_LAST] = "argmax_last",
    };
    const lt_reduce_attrs *attrs = node->attrs;
    to->word(to, "reduction", names[attrs->reduction]);
    for (int axis = 0; axis < node->shape.rank; axis++)
        lt_describe_integer(to, "reduces", attrs->axes >> axis & 1);
}

static int64_t reduce_temporaries(const lt_node *node, const lt_region *region) {
    lt_reduction reduction = ((const lt_reduce_attrs *)node->attrs)->reduction;
    bool copies = reduction == LT_REDUCE_PRODUCT || !lt_dtype_is_float(node->inputs[0]->dtype);
    return 5 * LT_WIDE_BYTES * lt_result_elements(node, region) +
           (copies ? 2 * LT_WIDE_BYTES * lt_needed_elements(node, region, 0) : 0);
}

const lt_replay lt_replay_reduce = {describe_reduce, reduce_temporaries};

const lt_op lt_op_reduce = {
    .kind = LT_OP_REDUCE,
    .name = "reduce",
    .typing = LT_TYPES_WIDENED,
    .attrs_bytes = sizeof(lt_reduce_attrs),
    .carry_bytes = sizeof(lt_tally),
    .infer = reduce_infer,
    .needs = reduce_needs,
    .grad = reduce_grad,
    .reorder = reduce_reorder,
};

const lt_kernel lt_cpu_reduce = {.cost = reduce_cost, .run = reduce_run};

lt_node *lt_reduce(lt_graph *graph, lt_reduction reduction, lt_node *x, unsigned axes) {
    return lt_graph_add(graph, &lt_op_reduce, &(lt_reduce_attrs){reduction, axes, false}, &x, 1);
}

lt_node *lt_exponent_shift(lt_graph *graph, lt_node *x, unsigned axes) {
    return lt_graph_add(graph, &lt_op_reduce, &(lt_reduce_attrs){LT_REDUCE_MAX, axes, true}, &x, 1);
}

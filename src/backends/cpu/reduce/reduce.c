/* A call is cut into tiles of outputs. If it has few outputs, it is cut along the reduced axes instead, into slabs
 * whose partial results are merged in order. The cuts depend only on the region, so the number of threads does not
 * change the result. */
#include "backends/cpu/reduce/reduce.h"

#include <string.h>

#include "backends/cpu/blocks.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/reduce/reduce_block.h"
#include "ops/reduce/reduce.h"

#define TILE_OUTPUTS 256 /* The target size of a tile. One from lt_divide may be up to twice as large. */
#define THIN_TILE 64     /* No tile is cut to fewer outputs than this to make work for more threads. */
#define THIN_SLAB 128    /* No slab is cut to fewer terms than this. */
#define SLAB_ACCUMULATORS 1024
#define PART_ELEMENTS 24576
#define MAX_PARTS 32
#define SHORTEST_ROW 8

_Static_assert(sizeof(lt_accumulator) == LT_REDUCE_CARRY_BYTES, "the carry holds one accumulator for each output");

static lt_reducer reducer_of(const lt_node *node) {
    lt_dtype dtype = node->inputs[0]->dtype;
    return (lt_reducer){((const lt_reduce_attrs *)node->attrs)->reduction, lt_dtype_widens(dtype) ? LT_F32 : dtype};
}

typedef struct workload {
    int64_t outputs;
    int64_t terms;  /* The number of terms of each output. */
    int64_t parts;  /* The number of parts that this many elements are worth cutting into. */
    double seconds; /* The time on one thread. */
} workload;

/* True for the statistics of a layer norm. Each is complete after one short row, so it needs no accumulator. */
static bool takes_row_moments(const lt_node *node, const lt_shape *extent) {
    lt_reducer reducer = reducer_of(node);
    int last = extent->rank - 1;
    if (reducer.dtype != LT_F32 || (reducer.reduction != LT_REDUCE_MEAN && reducer.reduction != LT_REDUCE_VARIANCE) ||
        last < 1 || last >= LT_MAX_RANK)
        return false;
    int64_t terms = node->domain.dims[last];
    return ((const lt_reduce_attrs *)node->attrs)->axes == 1U << last && extent->dims[last] == terms &&
           terms >= SHORTEST_ROW && terms <= LT_LONGEST_HALF_ROW;
}

static workload workload_of(const lt_node *node, const lt_machine *machine, const lt_shape *extent) {
    workload load = {.outputs = 1, .terms = 1, .parts = 1};
    for (int axis = 0; axis < extent->rank; axis++)
        *(lt_reduces_axis(node, axis) ? &load.terms : &load.outputs) *= extent->dims[axis];
    int64_t elements = load.outputs * load.terms;
    while (load.parts < MAX_PARTS && elements >= 2 * load.parts * PART_ELEMENTS)
        load.parts *= 2;
    lt_reducer reducer = reducer_of(node);
    double per_vector = reducer.reduction <= LT_REDUCE_MEAN ? 1.2 : 1.6;
    double per_term = lt_has_reduce_kernels(reducer) ? per_vector * lt_vector_share(machine) : 4;
    load.seconds =
        1e-9 * (per_term * (double)elements + (takes_row_moments(node, extent) ? 3 : 10) * (double)load.outputs + 100);
    return load;
}

/* A mean and a variance read the same terms in turn. The second finds them in the cache only if the steps are small. */
static double refetching_seconds(const lt_node *node, const lt_machine *machine, const lt_shape *extent) {
    double bytes = (double)(lt_shape_elements(extent) * lt_dtype_bytes(node->inputs[0]->dtype));
    bool second = reducer_of(node).reduction == LT_REDUCE_VARIANCE;
    return second ? lt_traffic_seconds(machine, bytes, bytes) : 0;
}

static bool reduce_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                        lt_cost *cost) {
    (void)algorithm;
    workload load = workload_of(node, machine, extent);
    int64_t for_slabs = lt_min(2 * load.parts * load.outputs, SLAB_ACCUMULATORS);
    int64_t for_tiles = load.outputs > TILE_OUTPUTS ? lt_call_threads(machine, load.seconds) * 2 * TILE_OUTPUTS : 0;
    bool whole = load.outputs <= TILE_OUTPUTS && load.parts == 1 && !takes_row_moments(node, extent);
    cost->seconds = lt_call_seconds(whole ? &(lt_machine){.hardware.threads = 1} : machine, load.seconds) +
                    lt_cut_rows_seconds(machine, &node->domain, extent) + refetching_seconds(node, machine, extent);
    cost->scratch_bytes = lt_max(for_slabs, for_tiles) * (int64_t)sizeof(lt_accumulator);
    return true;
}

/* Returns the outputs that a region of the domain contributes to. */
static lt_region outputs_of(const lt_node *node, const lt_region *region) {
    lt_region outputs = *region;
    for (int axis = 0; axis < region->rank; axis++) {
        if (lt_reduces_axis(node, axis)) {
            outputs.lo[axis] = 0;
            outputs.hi[axis] = 1;
        }
    }
    return outputs;
}

/* Reduces the terms in `region` into `accumulators`, which are row-major over the outputs. */
static void accumulate_region(const lt_call *call, const lt_region *region, lt_accumulator *accumulators) {
    const lt_reduce_attrs *attrs = call->node->attrs;
    lt_region outputs = outputs_of(call->node, region);
    lt_shape extent = lt_region_extent(&outputs);
    memset(accumulators, 0, (size_t)lt_shape_elements(&extent) * sizeof *accumulators);
    if (lt_region_empty(region))
        return;
    lt_view view = lt_view_dense(accumulators, &outputs, sizeof *accumulators);
    lt_block_operand operands[] = {{&call->inputs[0], 0}, {&view, attrs->axes}};
    lt_block_reducer reducing = {reducer_of(call->node), call->node->inputs[0]->dtype,
                                 LT_TABLE_FOR(lt_reduce_kernels, call->machine->hardware.isa)};
    lt_for_blocks(region, operands, LT_COUNT(operands), lt_reduce_block, &reducing);
}

/* How a call's accumulators are merged into the carry, and turned into results. */
typedef struct delivery {
    lt_reducer reducer;
    int64_t first_index, result_bytes;
    bool first, last; /* True if this is the first call for these outputs, and if it is the last. */
} delivery;

enum { FRESH, RESULTS, CARRIED };

static void deliver_block(void *context, lt_block *block) {
    const delivery *plan = context;
    int last = block->rank - 1;
    bool carries = block->operand_count > CARRIED;
    bool dense = block->stride[RESULTS][last] == plan->result_bytes &&
                 (!carries || block->stride[CARRIED][last] == sizeof(lt_accumulator));
    int64_t count = dense ? block->size[last] : 1, index[LT_MAX_RANK] = {0};
    do {
        lt_accumulator *fresh = (lt_accumulator *)block->data[FRESH],
                       *total = carries ? (lt_accumulator *)block->data[CARRIED] : fresh;
        if (carries && plan->first)
            memcpy(total, fresh, (size_t)count * sizeof *total);
        else if (carries)
            lt_merge_accumulators(plan->reducer, total, 1, fresh, count, plan->first_index);
        if (plan->last)
            lt_finish_accumulators(plan->reducer, total, count, block->data[RESULTS]);
    } while (lt_block_next(block, dense ? last : block->rank, index));
}

static void deliver(const lt_call *call, const lt_region *region, lt_accumulator *accumulators) {
    const lt_node *node = call->node;
    delivery plan = {reducer_of(node), 0, lt_dtype_bytes(node->dtype), !call->partial, !call->partial};
    for (int axis = 0; axis < region->rank; axis++) {
        if (lt_reduces_axis(node, axis)) {
            plan.first_index += region->lo[axis];
            plan.first &= region->lo[axis] == 0;
            plan.last &= region->hi[axis] == node->domain.dims[axis];
        }
    }
    lt_region outputs = outputs_of(node, region);
    lt_view fresh = lt_view_dense(accumulators, &outputs, sizeof *accumulators);
    lt_view carried = lt_view_dense(call->carry, &call->carried, sizeof *accumulators);
    lt_block_operand operands[] = {[FRESH] = {&fresh, 0}, [RESULTS] = {&call->output, 0}, [CARRIED] = {&carried, 0}};
    lt_for_blocks(&outputs, operands, call->carry ? CARRIED + 1 : CARRIED, deliver_block, &plan);
}

static void run_tile(void *context, const lt_region *tile, int thread) {
    const lt_call *call = context;
    lt_accumulator *accumulators = (lt_accumulator *)call->scratch + (int64_t)thread * 2 * TILE_OUTPUTS;
    accumulate_region(call, tile, accumulators);
    deliver(call, tile, accumulators);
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
    accumulate_region(work->call, &slab, (lt_accumulator *)work->call->scratch + item * work->outputs);
}

static void run_slabs(const lt_call *call, const workload *load, lt_threads *threads) {
    const lt_reduce_attrs *attrs = call->node->attrs;
    int64_t count = lt_min(lt_min(load->parts, load->terms / THIN_SLAB), SLAB_ACCUMULATORS / 2 / load->outputs);
    slabs work = {call, lt_divide(&call->region, attrs->axes, count), load->outputs};
    lt_parallel_for(work.division.count > 1 ? threads : NULL, work.division.count, run_slab, &work);
    lt_accumulator *accumulators = call->scratch;
    for (int64_t i = 1; i < work.division.count; i++)
        lt_merge_accumulators(reducer_of(call->node), accumulators, 1, accumulators + i * load->outputs, load->outputs,
                              accumulators->count);
    deliver(call, &call->region, accumulators);
}

static void row_moments_block(void *context, lt_block *block) {
    const lt_call *call = context;
    const lt_node *x = call->node->inputs[0];
    int last = block->rank - 1;
    bool dense = block->stride[1][last] == sizeof(float);
    lt_term_matrix terms = {NULL, x->dtype, dense ? block->size[last] : 1, x->shape.dims[x->shape.rank - 1],
                            block->stride[0][last] / lt_dtype_bytes(x->dtype)};
    int64_t index[LT_MAX_RANK] = {0};
    do {
        terms.data = block->data[0];
        LT_TABLE_FOR(lt_reduce_kernels, call->machine->hardware.isa)
            ->moments_of_rows(reducer_of(call->node).reduction, terms, (float *)block->data[1]);
    } while (lt_block_next(block, dense ? last : block->rank, index));
}

static void run_row_moments(void *context, const lt_region *outputs, int thread) {
    (void)thread;
    const lt_call *call = context;
    lt_block_operand operands[] = {{&call->inputs[0], 0}, {&call->output, 0}};
    lt_for_blocks(outputs, operands, LT_COUNT(operands), row_moments_block, context);
}

static lt_status reduce_run(const lt_call *call, lt_error *error) {
    (void)error;
    const lt_reduce_attrs *attrs = call->node->attrs;
    lt_shape extent = lt_region_extent(&call->region);
    workload load = workload_of(call->node, call->machine, &extent);
    lt_threads *threads = lt_part_count(call, load.seconds) > 1 ? call->threads : NULL;
    if (takes_row_moments(call->node, &extent)) {
        lt_region outputs = outputs_of(call->node, &call->region);
        lt_for_parts(threads, &outputs, LT_ALL_AXES, lt_part_count(call, load.seconds), run_row_moments, (void *)call);
    } else if (load.outputs <= TILE_OUTPUTS) {
        run_slabs(call, &load, threads);
    } else {
        int64_t tiles = lt_max(lt_ceil_div(load.outputs, TILE_OUTPUTS), lt_min(load.parts, load.outputs / THIN_TILE));
        lt_for_parts(threads, &call->region, ~attrs->axes, tiles, run_tile, (void *)call);
    }
    return LT_OK;
}

static void reduce_join(const lt_call *call, int64_t count) {
    const lt_node *node = call->node;
    lt_accumulator *total = call->carry;
    int64_t outputs = lt_shape_elements(&node->shape);
    for (int64_t i = outputs; i < count * outputs; i++)
        if (total[i].count > 0)
            lt_merge_accumulators(reducer_of(node), &total[i % outputs], 1, &total[i], 1, 0);
    lt_finish_accumulators(reducer_of(node), total, outputs, call->output.data);
}

const lt_kernel lt_cpu_reduce = {.cost = reduce_cost, .run = reduce_run, .join = reduce_join};

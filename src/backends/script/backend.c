#include "backends/script/backend.h"

#include "backends/cpu/backend.h"
#include "backends/script/attention.h"
#include "backends/script/copy.h"
#include "backends/script/detection.h"
#include "backends/script/elementwise.h"
#include "backends/script/foreign.h"
#include "backends/script/index.h"
#include "backends/script/products.h"
#include "backends/script/recurrent.h"
#include "backends/script/reduce.h"
#include "backends/script/window.h"

static const lt_replay *const replays[LT_OP_KINDS] = {
    [LT_OP_CONV] = &lt_replay_conv,
    [LT_OP_PACK_FILTERS] = &lt_replay_pack_filters,
    [LT_OP_FILTER_GRADIENT] = &lt_replay_filter_gradient,
    [LT_OP_DOUBLE_CONV] = &lt_replay_double_conv,
    [LT_OP_MATMUL] = &lt_replay_matmul,
    [LT_OP_PACK_MATRIX] = &lt_replay_pack_matrix,
    [LT_OP_DOUBLE_MATMUL] = &lt_replay_double_matmul,
    [LT_OP_ATTENTION] = &lt_replay_attention,
    [LT_OP_ATTENTION_GRADIENT] = &lt_replay_attention_gradient,
    [LT_OP_MAP] = &lt_replay_map,
    [LT_OP_RANDOM] = &lt_replay_random,
    [LT_OP_IOTA] = &lt_replay_iota,
    [LT_OP_RANGE_CHECK] = &lt_replay_range_check,
    [LT_OP_REDUCE] = &lt_replay_reduce,
    [LT_OP_CUMULATIVE_SUM] = &lt_replay_cumulative_sum,
    [LT_OP_RECURRENT] = &lt_replay_recurrent,
    [LT_OP_RECURRENT_GRADIENT] = &lt_replay_recurrent_gradient,
    [LT_OP_POOL] = &lt_replay_pool,
    [LT_OP_MAX_POOL_GRADIENT] = &lt_replay_max_pool_gradient,
    [LT_OP_RESAMPLE] = &lt_replay_resample,
    [LT_OP_SPREAD] = &lt_replay_spread,
    [LT_OP_RESHAPE] = &lt_replay_reshape,
    [LT_OP_TRANSPOSE] = &lt_replay_transpose,
    [LT_OP_SLICE] = &lt_replay_slice,
    [LT_OP_UNSLICE] = &lt_replay_unslice,
    [LT_OP_CONCAT] = &lt_replay_concat,
    [LT_OP_GATHER] = &lt_replay_gather,
    [LT_OP_SCATTER] = &lt_replay_scatter,
    [LT_OP_TOP_INDICES] = &lt_replay_top_indices,
    [LT_OP_ROI_ALIGN] = &lt_replay_roi_align,
    [LT_OP_ROI_ALIGN_GRADIENT] = &lt_replay_roi_align_gradient,
    [LT_OP_FOREIGN] = &lt_replay_foreign,
};

const lt_replay *lt_replay_of(const lt_node *node) {
    return replays[node->op->kind];
}

/* Estimates for a mid-range GPU that is driven from Python. */
#define STEP_SECONDS 30e-6
#define LAUNCH_SECONDS 50e-6
#define BYTES_PER_SECOND 500e9
#define MULTIPLY_ADDS_PER_SECOND 10e12
#define HALF_MULTIPLY_ADDS_PER_SECOND 40e12

#define SCALAR_BYTES LT_KIB /* Room for the temporaries that hold a single number. */

/* The replayer does the same multiply-adds as the CPU's direct sums, and its packed blocks are as large as theirs. */
static lt_cost plain_cost(const lt_node *node, const lt_shape *extent) {
    lt_cost cost = {0};
    lt_extent_cost(node, &lt_reference_machine, extent, 0, &cost);
    return cost;
}

/* The size of a box of the node's tensor, at `bytes` for each number. */
static int64_t copy_bytes(const lt_node *node, const lt_shape *extent, int64_t bytes) {
    int64_t elements = 1;
    for (int axis = 0; axis < extent->rank; axis++)
        elements *= lt_min(extent->dims[axis], node->shape.dims[axis]);
    if (elements == 0 || !node->op->packs)
        return elements * bytes;
    return elements * plain_cost(node, extent).element_bytes * bytes / lt_dtype_bytes(node->dtype);
}

/* The type in which the replayer reads an operand. A product takes its bias and its residual as they are. */
static lt_dtype read_type(const lt_node *node, int input) {
    lt_dtype stored = node->inputs[input]->dtype;
    if (lt_replay_multiplies(node))
        return input < 2 ? lt_replay_factor_type(node) : stored;
    return lt_dtype_is_half(stored) ? LT_F32 : stored;
}

/* An operand is copied to convert it, or to join the two ends of a ring. */
static bool may_be_copied(const lt_node *input, const lt_shape *need, lt_dtype read_as) {
    const lt_source *source = lt_node_source(input);
    bool may_wrap = !lt_shape_equal(need, &input->shape) && !(source && source->port.in_memory);
    return may_wrap || read_as != input->dtype;
}

/* The replayer goes through a recurrent layer's operators once for each step of time. */
static double launches_of(const lt_node *node, const lt_shape *extent) {
    bool recurs = node->op->scan && node->op->scan(node).state_axis >= 0;
    return recurs ? (double)extent->dims[node->op->scan(node).axis] : 1;
}

/* A step's scratch is room for the temporaries that the replayer's operators allocate. */
static void region_cost(const lt_node *node, const lt_region *region, lt_cost *cost) {
    const lt_replay *replay = lt_replay_of(node);
    lt_shape extent = lt_region_extent(region);
    *cost = plain_cost(node, &extent);
    int64_t result = copy_bytes(node, &extent, lt_replay_element_bytes(node->dtype)), moved = 2 * result;
    int64_t temporaries = replay->temporaries ? replay->temporaries(node, region) : 0;
    cost->scratch_bytes = SCALAR_BYTES + result + temporaries;
    for (int i = 0; i < node->input_count; i++) {
        lt_region need;
        node->op->needs(node, region, i, &need);
        lt_shape needed = lt_region_extent(&need);
        lt_dtype read_as = read_type(node, i);
        int64_t bytes = copy_bytes(node->inputs[i], &needed, lt_dtype_bytes(read_as));
        moved += bytes;
        cost->scratch_bytes += may_be_copied(node->inputs[i], &needed, read_as) ? bytes : 0;
    }
    bool in_halves = lt_replay_multiplies(node) && lt_dtype_is_half(lt_replay_factor_type(node));
    cost->seconds = LAUNCH_SECONDS * launches_of(node, &extent) + (double)(moved + temporaries) / BYTES_PER_SECOND +
                    cost->multiply_adds / (in_halves ? HALF_MULTIPLY_ADDS_PER_SECOND : MULTIPLY_ADDS_PER_SECOND);
}

static bool extent_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                        lt_cost *cost) {
    (void)machine, (void)algorithm;
    lt_region region = lt_middle_region(&node->domain, extent);
    region_cost(node, &region, cost);
    return true;
}

static const lt_kernel *find_kernel(lt_op_kind kind) {
    static const lt_kernel kernel = {.cost = extent_cost, .region_cost = region_cost};
    return replays[kind] ? &kernel : NULL;
}

typedef struct counter {
    lt_describer describer;
    int64_t bytes;
} counter;

static void count_numbers(lt_describer *self, const char *name, lt_dtype dtype, const void *values, int64_t count) {
    (void)name, (void)values;
    ((counter *)self)->bytes += count * lt_dtype_bytes(dtype);
}

static void ignore_word(lt_describer *self, const char *name, const char *word) {
    (void)self, (void)name, (void)word;
}

/* The replayer keeps the constants from the model's file on the device, and the nodes' attributes too. */
static int64_t constant_bytes(const lt_graph *graph) {
    counter total = {{count_numbers, ignore_word}, 0};
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        const lt_source *source = lt_node_source(node);
        if (source && !source->literal && source->port.slot == LT_NO_SLOT)
            total.bytes += lt_node_bytes(node);
        const lt_replay *replay = lt_replay_of(node);
        if (replay && replay->describe)
            replay->describe(node, &total.describer);
    }
    return total.bytes;
}

const lt_backend lt_script_backend = {
    .name = "script",
    .find_kernel = find_kernel,
    .step_seconds = STEP_SECONDS,
    .constant_bytes = constant_bytes,
};

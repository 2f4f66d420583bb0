#include "graph/replay.h"

/* A mid-range GPU driven from Python, for each microsecond. These are estimates, of which only the ratios matter. */
#define LAUNCH_TIME 50.0
#define BYTES_PER_TIME 500e3
#define MULTIPLY_ADDS_PER_TIME 10e6

#define SCALAR_BYTES LT_KIB /* for temporaries of single numbers */

/* With the first algorithm on one plain core, which gives the multiply-adds and the size of a packed block. */
static lt_cost plain_cost(const lt_node *node, const lt_shape *extent) {
    static const lt_machine plain = {.isa = LT_ISA_SCALAR, .threads = 1, .direct_sums = true};
    lt_cost cost = {0};
    node->op->cost(node, &plain, extent, 0, &cost);
    return cost;
}

static int64_t copy_bytes(const lt_node *node, const lt_shape *extent) {
    int64_t elements = 1;
    for (int axis = 0; axis < extent->rank; axis++)
        elements *= lt_min(extent->dims[axis], node->shape.dims[axis]);
    if (elements == 0 || !node->op->packs)
        return elements * lt_replay_element_bytes(node->dtype);
    return elements * plain_cost(node, extent).element_bytes * lt_replay_element_bytes(node->dtype) /
           lt_dtype_bytes(node->dtype);
}

/* An operand is copied to widen it, or to join the two ends of a ring. */
static bool may_be_copied(const lt_node *input, const lt_shape *need) {
    const lt_source *source = lt_node_source(input);
    bool may_wrap = !lt_shape_equal(need, &input->shape) && !(source && source->port.in_memory);
    return may_wrap || lt_replay_element_bytes(input->dtype) != lt_dtype_bytes(input->dtype);
}

static bool replay_cost(const lt_node *node, const lt_region *region, int algorithm, lt_cost *cost) {
    if (algorithm != 0)
        return false;
    const lt_replay *replay = node->op->replay;
    lt_shape extent = lt_region_extent(region);
    *cost = plain_cost(node, &extent);
    int64_t result = copy_bytes(node, &extent), moved = 2 * result;
    int64_t temporaries = replay && replay->temporaries ? replay->temporaries(node, region) : 0;
    cost->scratch_bytes = SCALAR_BYTES + result + temporaries;
    for (int i = 0; i < node->input_count; i++) {
        lt_region need;
        node->op->needs(node, region, i, &need);
        lt_shape needed = lt_region_extent(&need);
        int64_t bytes = copy_bytes(node->inputs[i], &needed);
        moved += bytes;
        cost->scratch_bytes += may_be_copied(node->inputs[i], &needed) ? bytes : 0;
    }
    cost->seconds =
        LAUNCH_TIME + (double)(moved + temporaries) / BYTES_PER_TIME + cost->multiply_adds / MULTIPLY_ADDS_PER_TIME;
    return true;
}

bool lt_extent_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                    lt_cost *cost) {
    if (!machine->replayed)
        return node->op->cost(node, machine, extent, algorithm, cost);
    lt_region region = {.rank = extent->rank};
    for (int axis = 0; axis < extent->rank; axis++) {
        int64_t length = lt_max(extent->dims[axis], 1);
        region.lo[axis] = (node->domain.dims[axis] - extent->dims[axis]) / 2 / length * length;
        region.hi[axis] = region.lo[axis] + extent->dims[axis];
    }
    return replay_cost(node, &region, algorithm, cost);
}

bool lt_region_cost(const lt_node *node, const lt_machine *machine, const lt_region *region, int algorithm,
                    lt_cost *cost) {
    if (machine->replayed)
        return replay_cost(node, region, algorithm, cost);
    lt_shape extent = lt_region_extent(region);
    return node->op->cost(node, machine, &extent, algorithm, cost);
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

int64_t lt_replay_constant_bytes(const lt_graph *graph) {
    counter total = {{count_numbers, ignore_word}, 0};
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        const lt_source *source = lt_node_source(node);
        if (source && !source->literal && source->port.slot == LT_NO_SLOT)
            total.bytes += lt_node_bytes(node);
        if (node->op->replay && node->op->replay->describe)
            node->op->replay->describe(node, &total.describer);
    }
    return total.bytes;
}

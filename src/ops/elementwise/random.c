#include "ops/elementwise/random.h"

#include "backends/cpu/kernels/hash.h"
#include "backends/cpu/parallel.h"
#include "backends/script/sizes.h"
#include "ops/axis.h"
#include "ops/copy/arrange.h"

#define VECTOR_SECONDS 3.5e-9
#define ROW_SECONDS 10e-9

/* The finaliser of SplitMix64. */
static uint64_t mix64(uint64_t x) {
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

uint64_t lt_random_key(int64_t seed, uint64_t stream, int64_t position) {
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    return mix64(mix64(mix64((uint64_t)seed + odd) + stream) + (uint64_t)(position >> 32));
}

static lt_status random_infer(lt_node *node, lt_error *error) {
    const lt_node *seed = node->inputs[0];
    if (seed->dtype != LT_I64 || lt_shape_elements(&seed->shape) != 1)
        return lt_fail(error, LT_ERROR_DATA, "a seed is one int64, not %s %s", lt_dtype_text(seed->dtype),
                       lt_shape_text(&seed->shape).text);
    const lt_random_attrs *attrs = node->attrs;
    node->dtype = LT_F32;
    node->shape.rank = seed->shape.rank;
    for (int axis = 0; axis < seed->shape.rank; axis++)
        node->shape.dims[axis] = attrs->axes[axis].size;
    return LT_OK;
}

static void random_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    (void)region;
    *need = lt_region_whole(&node->inputs[input]->shape);
}

static double random_seconds(const lt_machine *machine, const lt_shape *extent) {
    int last = (int)lt_max(extent->rank - 1, 0);
    return (double)lt_elements_between(extent, 0, last) * ROW_SECONDS +
           (double)lt_shape_elements(extent) * lt_vector_share(machine) * VECTOR_SECONDS;
}

static bool random_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                        lt_cost *cost) {
    (void)node, (void)algorithm;
    cost->seconds = lt_call_seconds(machine, random_seconds(machine, extent));
    return true;
}

/* The kernel counts in 32 bits. The rest of a position goes into the key, which therefore seldom changes. */
typedef struct generator {
    const lt_hash_kernels *kernels;
    int64_t seed, last_position; /* that `key` serves */
    uint64_t stream, key;
} generator;

static void draw_row(generator *g, int64_t position, int64_t step, float *out, int64_t count) {
    for (int64_t run; count > 0; count -= run, out += run, position += run * step) {
        if (g->last_position != (position | UINT32_MAX)) {
            g->last_position = position | UINT32_MAX;
            g->key = lt_random_key(g->seed, g->stream, position);
        }
        int64_t room = g->last_position - position;
        run = (count - 1) * step <= room ? count : room / step + 1;
        g->kernels->draw(g->key, (uint32_t)position, (uint32_t)step, out, run);
    }
}

static void draw_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    const lt_call *call = context;
    const lt_random_attrs *attrs = call->node->attrs;
    int last = (int)lt_max(part->rank - 1, 0);
    generator g = {LT_TABLE_FOR(lt_hash_kernels, call->machine->hardware.isa), .stream = attrs->stream};
    g.seed = *(const int64_t *)lt_view_at(&call->inputs[0], (int64_t[LT_MAX_RANK]){0});
    lt_region at = *part;
    do {
        int64_t position = 0;
        for (int axis = 0; axis < part->rank; axis++)
            position += at.lo[axis] * attrs->axes[axis].stride;
        draw_row(&g, position, attrs->axes[last].stride, lt_view_at(&call->output, at.lo),
                 part->rank ? part->hi[last] - part->lo[last] : 1);
    } while (lt_region_next(part, last, at.lo));
}

static lt_status random_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_shape extent = lt_region_extent(&call->region);
    lt_for_parts(call->threads, &call->region, LT_ALL_AXES, lt_part_count(call, random_seconds(call->machine, &extent)),
                 draw_part, (void *)call);
    return LT_OK;
}

static bool random_reorder(const lt_node *node, int rank, const int *axis_of, void *attrs) {
    const lt_random_attrs *old = node->attrs;
    lt_random_attrs *reordered = attrs;
    for (int axis = 0; axis < rank; axis++) {
        if (lt_only_factor(rank, axis_of, axis_of[axis]) < 0 && old->axes[axis_of[axis]].size != 1)
            return false;
        reordered->axes[axis] = old->axes[axis_of[axis]];
    }
    return true;
}

static void describe_random(const lt_node *node, lt_describer *to) {
    const lt_random_attrs *attrs = node->attrs;
    lt_describe_integer(to, "stream", (int64_t)attrs->stream);
    for (int axis = 0; axis < node->shape.rank; axis++)
        lt_describe_integer(to, "strides", attrs->axes[axis].stride);
}

/* Beyond 32 bits of position, each element may need a key of its own. */
static int64_t random_temporaries(const lt_node *node, const lt_region *region) {
    return (lt_shape_elements(&node->shape) > UINT32_MAX ? 5 : 3) * LT_WIDE_BYTES * lt_result_elements(node, region);
}

const lt_replay lt_replay_random = {describe_random, random_temporaries};

const lt_op lt_op_random = {
    .kind = LT_OP_RANDOM,
    .name = "random",
    .attrs_bytes = sizeof(lt_random_attrs),
    .infer = random_infer,
    .needs = random_needs,
    .reorder = random_reorder,
};

const lt_kernel lt_cpu_random = {.cost = random_cost, .run = random_run};

lt_node *lt_random(lt_graph *graph, lt_node *seed, uint64_t stream, const lt_shape *shape) {
    lt_random_attrs attrs = {.stream = stream};
    lt_shape unit = {.rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) {
        unit.dims[axis] = 1;
        attrs.axes[axis].size = shape->dims[axis];
        attrs.axes[axis].stride = lt_shape_valid(shape) ? lt_elements_between(shape, axis + 1, shape->rank) : 0;
    }
    seed = lt_reshape(graph, seed, &unit);
    return lt_graph_add(graph, &lt_op_random, &attrs, &seed, 1);
}

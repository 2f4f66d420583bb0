#include "ops/elementwise/random.h"

#include "ops/common.h"
#include "ops/copy/arrange.h"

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

const lt_op lt_op_random = {
    .kind = LT_OP_RANDOM,
    .name = "random",
    .attrs_bytes = sizeof(lt_random_attrs),
    .infer = random_infer,
    .needs = lt_needs_whole_input,
    .reorder = random_reorder,
};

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

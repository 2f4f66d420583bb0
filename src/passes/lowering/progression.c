#include "passes/lowering/progression.h"

#include <math.h>

#include "backends/cpu/evaluate.h"
#include "ops/copy/copy.h"
#include "ops/copy/reshape.h"
#include "ops/elementwise/iota.h"
#include "ops/elementwise/map.h"

#define MOST_VISITS 64
#define CHUNK_ELEMENTS 1024
#define SCALAR_CONE_BYTES (64 * LT_KIB)

typedef struct analysis {
    lt_lowering *lowering;
    int visits;
} analysis;

static bool follow(analysis *a, const lt_node *node, lt_progression *p);

/* No index is farther from 0, so the sums and differences of two progressions stay far from overflow. */
static bool is_modest(double value) {
    return fabs(value) <= (double)LT_MAX_ELEMENTS;
}

/* Sets `lowest` and `highest`. Returns false if the values are too large, for an index or for the node's type. */
static bool settle(const lt_node *node, lt_progression *p) {
    p->lowest = p->highest = p->start;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        int64_t steps = node->shape.dims[axis] - 1;
        if (!is_modest((double)steps * (double)p->steps[axis]))
            return false;
        p->steps[axis] = steps > 0 ? p->steps[axis] : 0;
        *(p->steps[axis] < 0 ? &p->lowest : &p->highest) += steps * p->steps[axis];
    }
    return node->dtype == LT_I64 || (p->lowest >= INT32_MIN && p->highest <= INT32_MAX);
}

/* Room for a part of a stored tensor, of either type. */
typedef union chunk {
    int64_t wide[CHUNK_ELEMENTS];
    int32_t narrow[CHUNK_ELEMENTS];
} chunk;

static int64_t element(lt_dtype dtype, const void *values, int64_t index) {
    return dtype == LT_I64 ? ((const int64_t *)values)[index] : ((const int32_t *)values)[index];
}

/* ---- Stored tensors ---- */

/* The leaf is read as a vector, so that a chunk may span several of its rows. */
static bool read_chunk(const lt_node *leaf, int64_t first, int64_t count, chunk *values) {
    const lt_source *source = lt_node_source(leaf);
    lt_shape flat = {1, {lt_shape_elements(&leaf->shape)}};
    lt_region region = {1, {first}, {first + count}};
    lt_view view = lt_view_dense(values, &region, lt_dtype_bytes(leaf->dtype));
    lt_transfer transfer = {&source->storage, &flat, lt_dtype_bytes(leaf->dtype), &region, &view, NULL};
    lt_error ignored;
    return !source->storage.callback && lt_storage_read(&transfer, &ignored) == LT_OK;
}

static bool read_element(const lt_node *leaf, int64_t position, int64_t *value) {
    chunk values;
    if (!read_chunk(leaf, position, 1, &values))
        return false;
    *value = element(leaf->dtype, &values, 0);
    return is_modest((double)*value);
}

/* Takes the steps from the first element's neighbours. */
static bool guess_leaf(const lt_node *leaf, lt_progression *p) {
    if (!read_element(leaf, 0, &p->start))
        return false;
    int64_t stride = 1;
    for (int axis = leaf->shape.rank - 1; axis >= 0; stride *= leaf->shape.dims[axis--]) {
        int64_t next = p->start;
        if (leaf->shape.dims[axis] > 1 && !read_element(leaf, stride, &next))
            return false;
        p->steps[axis] = next - p->start;
    }
    return settle(leaf, p);
}

static bool leaf_matches(const lt_node *leaf, const lt_progression *p) {
    lt_region whole = lt_region_whole(&leaf->shape);
    int64_t total = lt_shape_elements(&leaf->shape), index[LT_MAX_RANK] = {0};
    chunk values;
    for (int64_t position = 0; position < total; position++, lt_region_next(&whole, whole.rank, index)) {
        int64_t expected = p->start, within = position % CHUNK_ELEMENTS;
        if (within == 0 && !read_chunk(leaf, position, lt_min(CHUNK_ELEMENTS, total - position), &values))
            return false;
        for (int axis = 0; axis < whole.rank; axis++)
            expected += index[axis] * p->steps[axis];
        if (element(leaf->dtype, &values, within) != expected)
            return false;
    }
    return true;
}

/* A single number, such as a hop, may come from any arithmetic on shapes. */
static bool evaluate_scalar(const analysis *a, const lt_node *node, lt_progression *p) {
    void *value;
    lt_error ignored;
    if (lt_evaluate(&a->lowering->graph, node, SCALAR_CONE_BYTES, &a->lowering->scratch, &value, &ignored) != LT_OK)
        return false;
    p->start = element(node->dtype, value, 0);
    return true;
}

/* ---- Computed tensors ---- */

/* Each group of axes must be one progression in the input. */
static bool follow_reshape(const lt_node *node, const lt_progression *x, lt_progression *p) {
    const lt_shape *from = &node->inputs[0]->shape;
    for (lt_axis_group g = {0}; lt_next_axis_group(node, &g);) {
        int64_t unit = 0, weight = 1;
        for (int axis = g.in_end - 1; axis >= g.in_first; weight *= from->dims[axis--]) {
            unit = weight == 1 ? x->steps[axis] : unit;
            if (from->dims[axis] > 1 && x->steps[axis] != unit * weight)
                return false;
        }
        for (int axis = g.out_end - 1; axis >= g.out_first; unit *= node->shape.dims[axis--])
            p->steps[axis] = unit;
    }
    return true;
}

static bool follow_slice(const lt_node *node, const lt_progression *x, lt_progression *p) {
    for (int axis = 0; axis < node->shape.rank; axis++) {
        const lt_slice_axis *along = &((const lt_slice_attrs *)node->attrs)->axes[axis];
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a slice has attributes */
        int64_t last = along->start + (node->shape.dims[axis] - 1) * along->step;
        if (lt_min(along->start, last) < 0 || lt_max(along->start, last) >= node->inputs[0]->shape.dims[axis])
            return false;
        p->start += along->start * x->steps[axis];
        p->steps[axis] = last == along->start ? 0 : along->step * x->steps[axis];
    }
    return true;
}

static bool multiply(const lt_progression *x, const lt_progression *factor, lt_progression *p) {
    if (factor->lowest != factor->highest ||
        !is_modest(fmax(fabs((double)x->lowest), fabs((double)x->highest)) * (double)factor->start))
        return false;
    p->start = x->start * factor->start;
    for (int axis = 0; axis < LT_MAX_RANK; axis++)
        p->steps[axis] = x->steps[axis] * factor->start;
    return true;
}

static bool follow_map(analysis *a, const lt_node *node, const lt_progression *x, lt_progression *p) {
    lt_function function = lt_map_function(node);
    lt_progression y = {0};
    if (function != LT_FN_CAST && (node->input_count != 2 || !follow(a, node->inputs[1], &y)))
        return false;
    if (function == LT_FN_MUL)
        return multiply(x, &y, p) || multiply(&y, x, p);
    int64_t sign = function == LT_FN_SUB ? -1 : 1;
    p->start += sign * y.start;
    for (int axis = 0; axis < LT_MAX_RANK; axis++)
        p->steps[axis] = x->steps[axis] + sign * y.steps[axis];
    return function == LT_FN_CAST || function == LT_FN_ADD || function == LT_FN_SUB;
}

static bool follow_node(analysis *a, const lt_node *node, lt_progression *p) {
    if (lt_node_source(node))
        return guess_leaf(node, p) && leaf_matches(node, p);
    if (lt_shape_elements(&node->shape) == 1)
        return evaluate_scalar(a, node, p);
    if (node->op == &lt_op_iota) {
        p->steps[0] = 1;
        return true;
    }
    lt_progression x;
    if (node->input_count == 0 || !follow(a, node->inputs[0], &x))
        return false;
    p->start = x.start;
    if (node->op == &lt_op_reshape)
        return follow_reshape(node, &x, p);
    if (node->op == &lt_op_slice)
        return follow_slice(node, &x, p);
    if (node->op == &lt_op_map)
        return follow_map(a, node, &x, p);
    for (int axis = 0; node->op == &lt_op_transpose && axis < node->shape.rank; axis++)
        p->steps[axis] = x.steps[lt_transpose_order(node)[axis]];
    return node->op == &lt_op_transpose;
}

static bool follow(analysis *a, const lt_node *node, lt_progression *p) {
    *p = (lt_progression){0};
    if (node->varies || (node->dtype != LT_I64 && node->dtype != LT_I32) || lt_shape_elements(&node->shape) == 0 ||
        ++a->visits > MOST_VISITS)
        return false;
    return follow_node(a, node, p) && is_modest((double)p->start) && settle(node, p);
}

bool lt_find_progression(lt_lowering *lowering, const lt_node *node, lt_progression *found) {
    return follow(&(analysis){.lowering = lowering}, node, found);
}

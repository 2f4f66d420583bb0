#include "backends/cuda/fusion/deferral.h"

#include "backends/cuda/fusion/readers.h"
#include "ops/copy/arrange.h"
#include "ops/reduce/reduce.h"

/* Returns the transposition or reshape that is the node's only use apart from `sum`, or NULL. */
static const lt_node *rearrangement_of(const lt_readers *all, const lt_node *node, const lt_node *sum) {
    const lt_readers *readers = &all[node->id];
    if (readers->output || readers->count != 1 + (node == sum->inputs[0]))
        return NULL;
    const lt_node *next = readers->nodes[readers->nodes[0] == sum];
    bool rearranges = (next->op == &lt_op_transpose || next->op == &lt_op_reshape) && next->dtype == node->dtype;
    return rearranges && lt_are_alike(next, sum) ? next : NULL;
}

/* The axes of a rearrangement's input that one of its own axes is made of. */
static unsigned origins_of(const lt_node *node, int axis) {
    if (node->op == &lt_op_transpose)
        return 1U << lt_transpose_order(node)[axis];
    const lt_shape *input = &node->inputs[0]->shape;
    int64_t first = lt_elements_between(&node->shape, 0, axis), end = first * node->shape.dims[axis];
    unsigned origins = 0;
    for (int i = 0; i < input->rank && first < end; i++)
        if (input->dims[i] > 1 && lt_elements_between(input, 0, i) < end &&
            lt_elements_between(input, 0, i + 1) > first)
            origins |= 1U << i;
    return origins;
}

/* Turns summed axes of the input into those of the rearrangement. Returns false if it mixes them with others. */
static bool follow_axes(const lt_node *node, unsigned axes, unsigned *own) {
    *own = 0;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        unsigned origins = origins_of(node, axis);
        if (origins & axes && origins & ~axes)
            return false;
        *own |= origins & axes ? 1U << axis : 0;
    }
    return true;
}

/* Returns the sums of `terms` over these axes. The rearrangements that it reads are brought forward. */
static lt_node *deferred(lt_rewrite *rewrite, const lt_readers *readers, const lt_node *sum, const lt_node *terms,
                         unsigned axes) {
    const lt_node *next = rearrangement_of(readers, terms, sum);
    unsigned own = 0;
    if (!next || !follow_axes(next, axes, &own))
        return lt_reduce(rewrite->to, LT_REDUCE_SUM, rewrite->replacement[terms->id], axes);
    if (!rewrite->replacement[next->id])
        lt_rewrite_clone(rewrite, next);
    lt_node *sums = deferred(rewrite, readers, sum, next, own);
    lt_shape shape = terms->shape;
    int back[LT_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = axes >> axis & 1 ? 1 : shape.dims[axis];
        if (next->op == &lt_op_transpose)
            back[lt_transpose_order(next)[axis]] = axis;
    }
    return next->op == &lt_op_transpose ? lt_transpose(rewrite->to, sums, back) : lt_reshape(rewrite->to, sums, &shape);
}

static bool is_deferrable(const lt_readers *readers, const lt_node *node) {
    if (node->op != &lt_op_reduce || ((const lt_reduce_attrs *)node->attrs)->reduction != LT_REDUCE_SUM)
        return false;
    const lt_node *terms = node->inputs[0];
    bool is_copy = terms->op->typing == LT_TYPES_COPIED || terms->op == &lt_op_transpose;
    return is_copy && lt_node_bytes(terms) > LT_SMALL_CONSTANT_BYTES && rearrangement_of(readers, terms, node);
}

void lt_defer_sums(lt_rewrite *rewrite) {
    const lt_readers *readers = lt_list_readers(rewrite);
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));) {
        if (is_deferrable(readers, node))
            rewrite->replacement[node->id] =
                deferred(rewrite, readers, node, node->inputs[0], ((const lt_reduce_attrs *)node->attrs)->axes);
        else if (!rewrite->replacement[node->id])
            lt_rewrite_clone(rewrite, node);
    }
    lt_rewrite_outputs(rewrite);
}

/* A transpose or a reshape of the old graph adds no node to the new one. It only changes the record of how the
 * replacement, called the "holder" here, permutes the tensor's elements. A primitive with a `reorder` function runs in
 * the layout of its largest operand. Any other primitive gets its operands in row-major order. A real transpose is
 * added only where a reader needs another permutation than the holder has. */
#include "passes/layout/layout.h"

#include <string.h>

#include "ops/conv/conv.h"
#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"
#include "ops/matmul/matmul.h"
#include "ops/reduce/reduce.h"
#include "passes/layout/permutation.h"

/* A map's broadcast operand may be expanded to 1 / WIDENED_SHARE of the result, if that saves reshaping the others. */
#define WIDENED_SHARE 8

/* A matrix product is cut into slabs along an axis that has at least SLAB_AXIS elements, and is at least SLAB_RATIO
 * times as long as the other two. */
#define SLAB_AXIS 16384
#define SLAB_RATIO 16

typedef enum strength { NO_PREFERENCE, WEAK_PREFERENCE, CONVOLUTION_PREFERENCE } strength;

/* The order of axes in which later readers will ask for a tensor. It decides the layout where a transpose cannot be
 * avoided. */
typedef struct preference {
    uint8_t order[LT_MAX_RANK];
    uint8_t strength;
} preference;

typedef struct layouts {
    lt_rewrite *rewrite;

    /* For each old node, the permutation in which its holder has the elements. NULL stands for row-major. */
    const lt_permutation **permutations;

    preference *preferences;
    void *attrs; /* Scratch space that is large enough for the attributes of any node. */
} layouts;

static preference row_major_preference(strength how_much) {
    return (preference){{0, 1, 2, 3, 4, 5, 6, 7}, (uint8_t)how_much};
}

static preference preference_for_operand(const lt_node *node, preference own) {
    if (node->op == &lt_op_transpose) {
        const lt_transpose_attrs *attrs = node->attrs;
        for (int i = 0; i < node->shape.rank; i++)
            own.order[i] = (uint8_t)attrs->order[own.order[i]];
        return own;
    }
    if (node->op == &lt_op_reshape)
        return row_major_preference(NO_PREFERENCE);
    return node->op->reorder ? own
                             : row_major_preference(node->op == &lt_op_conv ? CONVOLUTION_PREFERENCE : WEAK_PREFERENCE);
}

static void collect_preferences(layouts *l) {
    const lt_graph *graph = l->rewrite->from;
    for (int i = 0; i < graph->output_count; i++)
        l->preferences[graph->outputs[i].node->id] = row_major_preference(WEAK_PREFERENCE);
    for (int id = graph->node_count - 1; id >= 0; id--) {
        const lt_node *node = graph->nodes[id];
        preference passed = preference_for_operand(node, l->preferences[id]);
        for (int i = 0; i < node->input_count && l->rewrite->uses[id]; i++)
            if (passed.strength > l->preferences[node->inputs[i]->id].strength)
                l->preferences[node->inputs[i]->id] = passed;
    }
}

static lt_node *holder_of(const layouts *l, const lt_node *node) {
    return l->rewrite->replacement[node->id];
}

static lt_permutation permutation_of(const layouts *l, const lt_node *node) {
    return l->permutations[node->id] ? *l->permutations[node->id] : lt_permutation_identity(&node->shape);
}

static bool layout_of(const layouts *l, const lt_node *node, bool split, lt_layout *layout) {
    lt_permutation permutation = permutation_of(l, node);
    return lt_layout_of(&permutation, &node->shape, &holder_of(l, node)->shape, split, layout);
}

/* Records that `holder` has the elements of the old `node` in this layout. */
static void hold(layouts *l, const lt_node *node, lt_node *holder, const lt_layout *layout) {
    lt_permutation permutation = lt_layout_permutation(layout, &node->shape);
    lt_permutation *kept =
        lt_permutation_is_identity(&permutation) ? NULL : lt_rewrite_array(l->rewrite, 1, sizeof permutation);
    if (kept)
        *kept = permutation;
    l->permutations[node->id] = kept;
    l->rewrite->replacement[node->id] = holder;
}

/* Returns a new node of the given physical shape that has the elements of the old `node` in this layout. */
static lt_node *laid_out_as(layouts *l, const lt_node *node, const lt_layout *layout, const lt_shape *shape) {
    lt_permutation from = permutation_of(l, node), to = lt_layout_permutation(layout, &node->shape);
    return lt_rearrange(l->rewrite->to, holder_of(l, node), &from, &to, shape);
}

static lt_node *laid_out(layouts *l, const lt_node *node, const lt_layout *layout) {
    lt_shape shape = lt_layout_shape(layout, &node->shape);
    return laid_out_as(l, node, layout, &shape);
}

static lt_node *row_major(layouts *l, const lt_node *node) {
    if (!node)
        return NULL;
    lt_layout layout = lt_layout_ordered(node->shape.rank, NULL);
    return laid_out(l, node, &layout);
}

static void run_row_major(layouts *l, const lt_node *node) {
    lt_node *inputs[LT_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = node->inputs[i]->op->packs ? holder_of(l, node->inputs[i]) : row_major(l, node->inputs[i]);
    l->rewrite->replacement[node->id] = lt_graph_clone(l->rewrite->to, node, inputs);
}

static void note_transpose(layouts *l, const lt_node *node) {
    const lt_node *operand = node->inputs[0];
    const lt_transpose_attrs *attrs = node->attrs;
    lt_node *holder = holder_of(l, operand);
    lt_layout layout;
    if (!layout_of(l, operand, false, &layout)) {
        holder = row_major(l, operand);
        layout = lt_layout_ordered(node->shape.rank, NULL);
    }
    for (int i = 0; i < layout.rank; i++) {
        int axis = 0;
        while (attrs->order[axis] != layout.axis_of[i])
            axis++;
        layout.axis_of[i] = axis;
    }
    hold(l, node, holder, &layout);
}

/* ---- Primitives that can run in any layout ---- */

/* True if a node should rather run in the layout of its operand `a` than in that of `b`. Data goes before constants,
 * larger before smaller, and permuted before row-major. Among equals the later operand wins: it may be a product, and a
 * product can absorb a residual sum only if no transpose lies between them. */
static bool leads(const layouts *l, const lt_node *a, const lt_node *b) {
    int64_t more = lt_shape_elements(&a->shape) - lt_shape_elements(&b->shape);
    if (a->constant != b->constant)
        return b->constant;
    if (more != 0)
        return more > 0;
    return !l->permutations[a->id] != !l->permutations[b->id] ? l->permutations[a->id] != NULL : a->id > b->id;
}

static const lt_node *leader_of(const layouts *l, const lt_node *node) {
    const lt_node *leader = node->inputs[0];
    for (int i = 1; i < node->input_count; i++)
        if (leads(l, node->inputs[i], leader))
            leader = node->inputs[i];
    return leader;
}

/* True if running in this layout would transpose an operand. Constants and the broadcast operands of a map are cheap to
 * transpose, and do not count. */
static bool would_transpose(const layouts *l, const lt_node *node, const lt_layout *layout) {
    for (int i = 0; i < node->input_count; i++) {
        const lt_node *operand = node->inputs[i];
        if (operand->constant || (node->op == &lt_op_map && !lt_shape_equal(&operand->shape, &node->shape)))
            continue;
        lt_permutation has = permutation_of(l, operand), needs = lt_layout_permutation(layout, &operand->shape);
        if (!lt_permutation_equal(&has, &needs))
            return true;
    }
    return false;
}

static bool serves(const lt_layout *layout, const lt_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (!lt_layout_serves(layout, &node->inputs[i]->shape))
            return false;
    return lt_layout_serves(layout, &node->shape);
}

static bool run_in(layouts *l, const lt_node *node, const lt_layout *layout) {
    if (node->op->attrs_bytes)
        memcpy(l->attrs, node->attrs, node->op->attrs_bytes);
    if (!serves(layout, node) || !node->op->reorder(node, layout->rank, layout->axis_of, l->attrs))
        return false;
    lt_node *inputs[LT_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = laid_out(l, node->inputs[i], layout);
    hold(l, node, lt_graph_add(l->rewrite->to, node->op, l->attrs, inputs, node->input_count), layout);
    return true;
}

/* A map's result has the shape `fine`, and `coarse` merges groups of adjacent axes of that shape. Sets `merged` to the
 * shape that the operand needs if the map runs in `coarse`. An operand that varies along any axis of a group must first
 * be broadcast along the whole group, to the shape `widened`. Returns false if `coarse` is no such merging, or if the
 * operand would grow too much. */
static bool coarsen(const lt_shape *operand, const lt_shape *fine, const lt_shape *coarse, lt_shape *widened,
                    lt_shape *merged) {
    *widened = *operand;
    *merged = *coarse;
    for (int group = 0, end = 0; group < coarse->rank; group++) {
        int first = end;
        bool varies = false;
        int64_t size = 1;
        for (; size < coarse->dims[group]; end++) {
            size *= fine->dims[end];
            varies |= operand->dims[end] > 1;
        }
        if (size != coarse->dims[group])
            return false;
        for (int axis = first; axis < end && varies; axis++)
            widened->dims[axis] = fine->dims[axis];
        merged->dims[group] = varies ? size : 1;
    }
    int64_t elements = lt_shape_elements(widened);
    return elements == lt_shape_elements(operand) || elements * WIDENED_SHARE <= lt_shape_elements(fine);
}

/* Runs a map in `coarse`, the shape of its leading operand's holder. A group norm thus scales [rows, columns, channels]
 * by a vector, instead of copying that tensor to split its channels into groups, and again to join them. */
static bool run_map_unsplit(layouts *l, const lt_node *map, const lt_layout *layout, const lt_shape *coarse) {
    lt_graph *graph = l->rewrite->to;
    lt_shape fine = lt_layout_shape(layout, &map->shape), widened, merged;
    if (map->op != &lt_op_map || lt_shape_elements(&fine) != lt_shape_elements(coarse))
        return false;
    for (int i = 0; i < map->input_count; i++) {
        lt_shape operand = lt_layout_shape(layout, &map->inputs[i]->shape);
        if (!coarsen(&operand, &fine, coarse, &widened, &merged))
            return false;
    }
    lt_node *inputs[LT_MAX_INPUTS];
    for (int i = 0; i < map->input_count; i++) {
        lt_shape operand = lt_layout_shape(layout, &map->inputs[i]->shape);
        coarsen(&operand, &fine, coarse, &widened, &merged);
        if (lt_shape_equal(&operand, &widened))
            inputs[i] = laid_out_as(l, map->inputs[i], layout, &merged);
        else
            inputs[i] = lt_reshape(graph, lt_broadcast(graph, laid_out(l, map->inputs[i], layout), &widened), &merged);
    }
    hold(l, map, lt_graph_clone(graph, map, inputs), layout);
    return true;
}

/* Runs a node directly on a holder that has extra axes of size 1, which saves the reshape that would drop them. The
 * extra axes are treated as factors of some logical axis that the primitive does not act along. */
static bool run_unsqueezed(layouts *l, const lt_node *node, const lt_layout *layout) {
    const lt_node *operand = node->inputs[0];
    for (int host = 0; host < node->shape.rank && node->input_count == 1; host++) {
        lt_layout padded = *layout;
        if (lt_layout_pad(&padded, &operand->shape, &holder_of(l, operand)->shape, host) && run_in(l, node, &padded))
            return true;
    }
    return false;
}

static bool run_as_preferred(layouts *l, const lt_node *node) {
    const preference *preferred = &l->preferences[node->id];
    lt_layout layout = lt_layout_ordered(node->shape.rank, NULL);
    for (int i = 0; i < layout.rank; i++)
        layout.axis_of[i] = preferred->order[i];
    return preferred->strength != NO_PREFERENCE && run_in(l, node, &layout);
}

static bool run_reordered(layouts *l, const lt_node *node) {
    const lt_node *leader = leader_of(l, node);
    lt_layout split, fewest;
    if (!layout_of(l, leader, true, &split) || !layout_of(l, leader, false, &fewest))
        return false;

    /* If a later convolution forces a transpose anyway, it is cheapest before the tensor grows. That also lets the
     * convolution absorb padding. */
    bool grows = lt_shape_elements(&node->shape) > lt_shape_elements(&leader->shape);
    bool early = grows && l->preferences[node->id].strength == CONVOLUTION_PREFERENCE;
    if ((early || (serves(&fewest, node) && would_transpose(l, node, &fewest))) && run_as_preferred(l, node))
        return true;
    if (run_map_unsplit(l, node, &split, &holder_of(l, leader)->shape) || run_unsqueezed(l, node, &split) ||
        run_in(l, node, &split) || run_in(l, node, &fewest))
        return true;

    /* The node acts along an axis that is split into factors, so a transpose must bring the factors together. */
    lt_layout gathered = lt_layout_gathered(&fewest);
    return run_as_preferred(l, node) || run_in(l, node, &gathered);
}

/* ---- Matrix products ---- */

/* If the right operand is a single matrix, each row of the left operand is multiplied in the same way, so the rows may
 * stay in any order and along any axes. Returns true in that case, and sets `rows` to that layout. */
static bool keeps_rows(const layouts *l, const lt_matmul_spec *spec, lt_layout *rows) {
    const lt_shape *right = &spec->right->shape;
    for (int axis = 0; axis < right->rank - 2; axis++)
        if (right->dims[axis] != 1)
            return false;
    if (!layout_of(l, spec->left, true, rows))
        return false;
    *rows = lt_layout_ending_with(rows, right->rank - 1);
    return true;
}

/* The three sizes of a matrix product. The tables give the axis that each size has in a tensor, counted from the last
 * axis, or -1 if the tensor lacks that size. */
enum { ROWS, DEPTH, COLUMNS, SIZES };
static const int left_axes[SIZES] = {1, 0, -1}, result_axes[SIZES] = {1, -1, 0};
static const int right_axes[2][SIZES] = {{-1, 1, 0}, {-1, 0, 1}}; /* Indexed by right_transposed. */

/* Returns which of the three sizes is long enough to be cut into slabs, or SIZES if none is. */
static int long_size(const lt_node *product) {
    int last = product->shape.rank - 1;
    int64_t sizes[SIZES] = {product->shape.dims[last - 1], product->inputs[0]->shape.dims[last],
                            product->shape.dims[last]};
    for (int i = 0; i < SIZES; i++)
        if (sizes[i] >= lt_max(SLAB_AXIS, SLAB_RATIO * lt_max(sizes[(i + 1) % SIZES], sizes[(i + 2) % SIZES])))
            return i;
    return SIZES;
}

/* Returns the outermost factor into which an operand's holder splits an axis, such as the number of rows if the axis
 * runs over an image's pixels. Returns 1 if the axis is whole or absent, and otherwise 0 if the operand is a
 * constant. */
static int64_t outer_factor(const layouts *l, const lt_node *operand, int from_last) {
    lt_layout held;
    if (from_last < 0 || operand->constant || !layout_of(l, operand, true, &held))
        return from_last < 0 || !operand->constant;
    int axis = operand->shape.rank - 1 - from_last;
    for (int i = 0; i < held.rank; i++)
        if (held.axis_of[i] == axis && held.size[i] * held.stride[i] == operand->shape.dims[axis])
            return held.size[i];
    return 1;
}

/* Returns a layout in the logical order, with a new first axis that counts the slabs into which one axis is cut. */
static lt_layout in_slabs(const lt_shape *shape, int from_last, int64_t slabs) {
    lt_layout layout = {.rank = shape->rank + 1, .size = {1}};
    for (int axis = 0; axis < shape->rank; axis++) {
        layout.axis_of[axis + 1] = axis;
        layout.stride[axis + 1] = 1;
    }
    if (from_last >= 0) {
        int axis = layout.axis_of[0] = shape->rank - 1 - from_last;
        layout.size[0] = slabs;
        layout.stride[0] = layout.size[axis + 1] = shape->dims[axis] / slabs;
    }
    return layout;
}

/* Where an axis of a product runs over all the pixels of an image, as in a Gram matrix or in attention between
 * channels, this makes a batch of products with one for each row of the image. The batch can stream. If the long axis
 * is the depth, the batch's results are then summed. */
static bool run_in_slabs(layouts *l, const lt_node *node, lt_matmul_spec spec) {
    const lt_epilogue *epilogue = &spec.epilogue;
    const int *axes_of_right = right_axes[spec.right_transposed];
    int size = long_size(node);
    if (size == SIZES || node->shape.rank == LT_MAX_RANK || epilogue->bias || epilogue->residual || epilogue->leaky ||
        epilogue->clamped)
        return false;
    int64_t a = outer_factor(l, spec.left, left_axes[size]), b = outer_factor(l, spec.right, axes_of_right[size]);
    int64_t slabs = lt_max(a, b);
    if (slabs == 1 || lt_min(a, b) == 0)
        return false;
    lt_layout left = in_slabs(&spec.left->shape, left_axes[size], slabs);
    lt_layout right = in_slabs(&spec.right->shape, axes_of_right[size], slabs);
    lt_layout result = in_slabs(&node->shape, result_axes[size], slabs);
    spec.left = laid_out(l, spec.left, &left);
    spec.right = laid_out(l, spec.right, &right);
    lt_node *products = lt_matmul(l->rewrite->to, &spec);
    hold(l, node, size == DEPTH ? lt_reduce(l->rewrite->to, LT_REDUCE_SUM, products, 1) : products, &result);
    return true;
}

static void run_matmul(layouts *l, const lt_node *node) {
    lt_matmul_spec spec = lt_matmul_spec_of(node);
    int last = node->shape.rank - 1;
    lt_layout rows, held, right = lt_layout_ordered(last + 1, NULL);
    bool any_rows = keeps_rows(l, &spec, &rows);
    if (!(any_rows && long_size(node) == ROWS) && run_in_slabs(l, node, spec))
        return;
    if (layout_of(l, spec.right, false, &held) && held.axis_of[held.rank - 1] == last - 1) {
        spec.right_transposed = !spec.right_transposed;
        right.axis_of[last - 1] = last;
        right.axis_of[last] = last - 1;
    }
    lt_shape matrices = lt_layout_shape(&right, &spec.right->shape), shape = matrices;
    if (any_rows) {
        shape.rank = rows.rank;
        for (int axis = 0; axis < rows.rank; axis++)
            shape.dims[axis] = axis < rows.rank - 2 ? 1 : matrices.dims[axis - rows.rank + matrices.rank];
    } else {
        rows = lt_layout_ordered(last + 1, NULL);
    }
    spec.left = laid_out(l, spec.left, &rows);
    spec.right = laid_out_as(l, spec.right, &right, &shape);
    spec.epilogue.bias = row_major(l, spec.epilogue.bias);
    if (spec.epilogue.residual)
        spec.epilogue.residual = laid_out(l, spec.epilogue.residual, &rows);
    hold(l, node, lt_matmul(l->rewrite->to, &spec), &rows);
}

static void visit(layouts *l, const lt_node *node) {
    if (node->op == &lt_op_reshape) {
        l->rewrite->replacement[node->id] = holder_of(l, node->inputs[0]);
        l->permutations[node->id] = l->permutations[node->inputs[0]->id];
    } else if (node->op == &lt_op_transpose) {
        note_transpose(l, node);
    } else if (node->op == &lt_op_matmul) {
        run_matmul(l, node);
    } else if (!node->op->reorder || node->input_count == 0 || !run_reordered(l, node)) {
        run_row_major(l, node);
    }
}

void lt_choose_layouts(lt_rewrite *rewrite) {
    const lt_graph *graph = rewrite->from;
    int64_t attrs_bytes = 0;
    for (int id = 0; id < graph->node_count; id++)
        attrs_bytes = lt_max(attrs_bytes, (int64_t)graph->nodes[id]->op->attrs_bytes);
    layouts l = {rewrite, LT_PER_NODE(rewrite, const lt_permutation *), LT_PER_NODE(rewrite, preference),
                 lt_rewrite_array(rewrite, attrs_bytes, 1)};
    if (lt_rewrite_failed(rewrite))
        return;
    collect_preferences(&l);
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));)
        visit(&l, node);
    for (int i = 0; i < graph->output_count && !lt_rewrite_failed(rewrite); i++) {
        lt_graph_attribute(rewrite->to, graph->outputs[i].node);
        lt_graph_output(rewrite->to, row_major(&l, graph->outputs[i].node), graph->outputs[i].port);
    }
}

#include "backends/cuda/fusion/copies.h"

#include <string.h>

#include "backends/cuda/fusion/ops.h"
#include "backends/cuda/fusion/readers.h"
#include "backends/cuda/kernels/copy/tree.h"
#include "base/elements.h"
#include "ops/copy/arrange.h"
#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"

/* A fused copy has no tiles. Elements that are neighbours in its input must stay this close in its output, so that one
 * block reads them and they come from its cache. Weights may come from the cache that the blocks share instead: their
 * transpositions lie within long chains of copies, each of which would otherwise take a pass. */
#define NEAR_WEIGHTS 16384
#define NEAR_ELEMENTS 1024

/* A tree under construction, with the old node for each member. */
typedef struct growth {
    lt_copy_tree tree;
    const lt_node *nodes[LT_TREE_MEMBERS];
} growth;

static bool has_usable_size(const lt_node *node) {
    int64_t elements = lt_shape_elements(&node->shape);
    return node->shape.rank > 0 && elements > 0 && elements < LT_TREE_ELEMENTS;
}

/* Its border must be filled or never be reached, and its indices must stay far from overflow. */
static bool is_plain_slice(const lt_node *node) {
    const lt_slice_attrs *attrs = node->attrs;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        const lt_slice_axis *along = &attrs->axes[axis];
        int64_t size = node->shape.dims[axis], margin = attrs->border == LT_BORDER_FILL ? size : 0;
        int64_t last = along->start + (size - 1) * along->step;
        if (lt_min(along->start, last) < -margin ||
            lt_max(along->start, last) >= node->inputs[0]->shape.dims[axis] + margin)
            return false;
    }
    return true;
}

static bool keeps_neighbours(const lt_node *transpose) {
    const lt_shape *input = &transpose->inputs[0]->shape;
    int inner = input->rank - 1, place = 0;
    while (inner > 0 && input->dims[inner] == 1)
        inner--;
    while (lt_transpose_order(transpose)[place] != inner)
        place++;
    return lt_elements_between(&transpose->shape, place + 1, input->rank) <=
           (transpose->constant ? NEAR_WEIGHTS : NEAR_ELEMENTS);
}

static bool is_cast(const lt_node *node) {
    return lt_map_function(node) == LT_FN_CAST && lt_dtype_widens(node->dtype) &&
           lt_dtype_widens(node->inputs[0]->dtype);
}

static bool can_be_member(const lt_node *node) {
    bool copies = node->op == &lt_op_reshape || node->op == &lt_op_concat || is_cast(node) ||
                  (node->op == &lt_op_slice && is_plain_slice(node)) ||
                  (node->op == &lt_op_transpose && node->shape.rank > 0 && keeps_neighbours(node));
    for (int i = 0; i < node->input_count && copies; i++)
        copies = has_usable_size(node->inputs[i]);
    return copies && has_usable_size(node) && !lt_stays_apart(node);
}

/* Taking a node into its readers saves something only if none is left to read it, or if each would get a copy of its
 * own anyway. */
static bool can_vanish(const lt_readers *readers, const lt_node *node) {
    bool can = !readers->output && can_be_member(node);
    for (int i = 0; i < readers->count && can; i++) {
        const lt_node *reader = readers->nodes[i];
        can = lt_is_large_computed_constant(node) ? reader->constant && reader->varies == node->varies
                                                  : can_be_member(reader) && lt_are_alike(reader, node);
    }
    return can;
}

static void add_leaf(growth *g, const lt_node *node, int parent) {
    lt_tree_member *leaf = &g->tree.members[g->tree.count];
    *leaf = (lt_tree_member){.kind = LT_OP_SOURCE,
                             .rank = (uint8_t)node->shape.rank,
                             .parent = (uint8_t)parent,
                             .dtype = (uint8_t)node->dtype};
    for (int axis = 0; axis < leaf->rank; axis++)
        leaf->dims[axis] = (int32_t)node->shape.dims[axis];
    g->nodes[g->tree.count++] = node;
}

static void describe_slice(const lt_node *node, lt_dtype root, lt_tree_member *member) {
    const lt_slice_attrs *attrs = node->attrs;
    for (int axis = 0; axis < member->rank; axis++) {
        member->start[axis] = (int32_t)attrs->axes[axis].start;
        member->step[axis] = member->dims[axis] > 1 ? (int32_t)attrs->axes[axis].step : 1;
    }
    if (node->dtype == root)
        memcpy(&member->fill, attrs->fill, sizeof member->fill);
    else
        lt_store_real(root, lt_slice_fill_value(node), &member->fill);
}

static bool fits(const lt_copy_tree *tree) {
    int digits = 0, leaves = 0;
    for (const lt_tree_member *member = tree->members; member < tree->members + tree->count; member++) {
        digits += lt_member_digits(tree, member);
        leaves += member->kind == LT_OP_SOURCE;
    }
    return digits <= LT_CUDA_MOST_DIGITS && leaves <= LT_MAX_INPUTS;
}

/* Whether a member and all those above it have the root's type. */
static bool may_convert(const growth *g, int number) {
    while (number > 0 && g->nodes[number]->dtype == g->nodes[0]->dtype)
        number = g->tree.members[number].parent;
    return number == 0;
}

/* Replaces a leaf by its node, whose inputs become leaves. Does nothing if the tree has no room, or if an element would
 * be converted twice. */
static void expand(growth *g, int number) {
    const lt_node *node = g->nodes[number];
    lt_dtype root = g->nodes[0]->dtype;
    if (g->tree.count + node->input_count > LT_TREE_MEMBERS ||
        (node->dtype != node->inputs[0]->dtype && !may_convert(g, number)))
        return;
    growth larger = *g;
    lt_tree_member *member = &larger.tree.members[number];
    member->kind = (uint8_t)(node->op == &lt_op_map ? LT_OP_RESHAPE : node->op->kind);
    member->first_child = (uint8_t)larger.tree.count;
    member->child_count = (uint8_t)node->input_count;
    member->axis = (uint8_t)(node->op == &lt_op_concat ? lt_concat_axis(node) : 0);
    for (int axis = 0; axis < member->rank; axis++) {
        member->order[axis] = (uint8_t)(node->op == &lt_op_transpose ? lt_transpose_order(node)[axis] : axis);
        member->step[axis] = 1;
    }
    if (node->op == &lt_op_slice)
        describe_slice(node, root, member);
    for (int i = 0; i < node->input_count; i++)
        add_leaf(&larger, node->inputs[i], number);
    if (fits(&larger.tree))
        *g = larger;
}

/* Returns NULL, without failing the graph, if the tree would be the node alone. */
static lt_node *fused_at(lt_rewrite *rewrite, const bool *vanishes, const lt_node *root) {
    growth g = {0};
    add_leaf(&g, root, 0);
    for (int number = 0; number < g.tree.count; number++)
        if (number == 0 || vanishes[g.nodes[number]->id])
            expand(&g, number);
    if (g.tree.count <= 1 + root->input_count)
        return NULL;
    lt_node *inputs[LT_MAX_INPUTS];
    int count = 0;
    for (int number = 0; number < g.tree.count; number++) {
        lt_tree_member *member = &g.tree.members[number];
        if (member->kind != LT_OP_SOURCE) {
            /* An overflow is looked for only in a node of this precision. */
            rewrite->to->precision = g.nodes[number]->precision == LT_F16 ? LT_F16 : rewrite->to->precision;
            continue;
        }
        member->input = (uint8_t)count;
        g.tree.leaves[count] = (uint8_t)number;
        inputs[count++] = rewrite->replacement[g.nodes[number]->id];
    }
    return lt_graph_add(rewrite->to, &lt_op_fused_copy, &g.tree, inputs, count);
}

/* Every copy gets a tree of its own, and those that their readers have taken in are left dead. */
void lt_fuse_copies(lt_rewrite *rewrite) {
    const lt_readers *readers = lt_list_readers(rewrite);
    bool *vanishes = LT_PER_NODE(rewrite, bool);
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));) {
        vanishes[node->id] = can_vanish(&readers[node->id], node);
        if (!can_be_member(node) || !(rewrite->replacement[node->id] = fused_at(rewrite, vanishes, node)))
            lt_rewrite_clone(rewrite, node);
    }
    lt_rewrite_outputs(rewrite);
}

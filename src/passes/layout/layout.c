/* A transpose or a reshape of the old graph adds no node to the new one. It only changes the record of how the
 * replacement, called the "holder" here, permutes the tensor's elements. A primitive with a `reorder` function runs in
 * the layout of its largest operand. Any other primitive gets its operands in row-major order. A real transpose is
 * added only where a reader needs another permutation than the holder has. */
#include "passes/layout/layout.h"

#include <string.h>

#include "ops/conv/conv.h"
#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"
#include "ops/index/index.h"
#include "ops/matmul/matmul.h"
#include "ops/recurrent/recurrent.h"
#include "passes/layout/products.h"

/* A map's broadcast operand may be expanded to 1 / WIDENED_SHARE of the result, if that saves reshaping the others. */
#define WIDENED_SHARE 8

typedef enum strength { NO_PREFERENCE, WEAK_PREFERENCE, RECURRENCE_PREFERENCE, CONVOLUTION_PREFERENCE } strength;

/* The order of axes in which later readers will ask for a tensor. It decides the layout where a transpose cannot be
 * avoided. */
typedef struct preference {
    uint8_t order[LT_MAX_RANK];
    uint8_t strength;
} preference;

typedef struct layouts {
    lt_holders holders;
    preference *preferences;
    void *attrs; /* Scratch space that is large enough for the attributes of any node. */
} layouts;

static preference row_major_preference(strength how_much) {
    return (preference){{0, 1, 2, 3, 4, 5, 6, 7}, (uint8_t)how_much};
}

static preference preference_for_operand(const lt_node *node, preference own) {
    if (node->op == &lt_op_recurrent)
        return row_major_preference(RECURRENCE_PREFERENCE);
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
    const lt_graph *graph = l->holders.rewrite->from;
    for (int i = 0; i < graph->output_count; i++)
        l->preferences[graph->outputs[i].node->id] = row_major_preference(WEAK_PREFERENCE);
    for (int id = graph->node_count - 1; id >= 0; id--) {
        const lt_node *node = graph->nodes[id];
        preference passed = preference_for_operand(node, l->preferences[id]);
        for (int i = 0; i < node->input_count && l->holders.rewrite->uses[id]; i++)
            if (passed.strength > l->preferences[node->inputs[i]->id].strength)
                l->preferences[node->inputs[i]->id] = passed;
    }
}

static void run_row_major(layouts *l, const lt_node *node) {
    lt_node *inputs[LT_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = node->inputs[i]->op->packs ? lt_holder_of(&l->holders, node->inputs[i])
                                               : lt_row_major(&l->holders, node->inputs[i]);
    l->holders.rewrite->replacement[node->id] = lt_graph_clone(l->holders.rewrite->to, node, inputs);
}

static void note_transpose(layouts *l, const lt_node *node) {
    const lt_node *operand = node->inputs[0];
    const lt_transpose_attrs *attrs = node->attrs;
    lt_node *holder = lt_holder_of(&l->holders, operand);
    lt_layout layout;
    if (!lt_held_layout(&l->holders, operand, false, &layout)) {
        layout = lt_leading_factors(&l->holders, node->inputs, 1, node->shape.rank, LT_MAX_RANK);
        holder = lt_laid_out(&l->holders, operand, &layout);
    }
    for (int i = 0; i < layout.rank; i++) {
        int axis = 0;
        while (attrs->order[axis] != layout.axis_of[i])
            axis++;
        layout.axis_of[i] = axis;
    }
    lt_hold(&l->holders, node, holder, &layout);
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
    return !l->holders.permutations[a->id] != !l->holders.permutations[b->id] ? l->holders.permutations[a->id] != NULL
                                                                              : a->id > b->id;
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
        if (!lt_is_held_in(&l->holders, operand, layout))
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
        inputs[i] = lt_laid_out(&l->holders, node->inputs[i], layout);
    lt_hold(&l->holders, node, lt_graph_add(l->holders.rewrite->to, node->op, l->attrs, inputs, node->input_count),
            layout);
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
    lt_graph *graph = l->holders.rewrite->to;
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
            inputs[i] = lt_laid_out_as(&l->holders, map->inputs[i], layout, &merged);
        else
            inputs[i] = lt_reshape(
                graph, lt_broadcast(graph, lt_laid_out(&l->holders, map->inputs[i], layout), &widened), &merged);
    }
    lt_hold(&l->holders, map, lt_graph_clone(graph, map, inputs), layout);
    return true;
}

/* Runs a node directly on a holder that has extra axes of size 1, which saves the reshape that would drop them. The
 * extra axes are treated as factors of some logical axis that the primitive does not act along. */
static bool run_unsqueezed(layouts *l, const lt_node *node, const lt_layout *layout) {
    const lt_node *operand = node->inputs[0];
    for (int host = 0; host < node->shape.rank && node->input_count == 1; host++) {
        lt_layout padded = *layout;
        if (lt_layout_pad(&padded, &operand->shape, &lt_holder_of(&l->holders, operand)->shape, host) &&
            run_in(l, node, &padded))
            return true;
    }
    return false;
}

/* `whole` has no axis in factors. If it starts with the first axis that has several elements, and the leader has that
 * axis in factors, this tries to keep them. That axis may well merge the samples with the rows of windows. */
static bool run_in_whole_axes(layouts *l, const lt_node *node, const lt_layout *whole) {
    const lt_node *leader = leader_of(l, node);
    int axis = 0, at = 0;
    while (axis < node->shape.rank - 1 && leader->shape.dims[axis] == 1)
        axis++;
    while (at < whole->rank - 1 && leader->shape.dims[whole->axis_of[at]] == 1)
        at++;
    if (whole->rank == 0 || whole->axis_of[at] != axis || l->preferences[node->id].strength == CONVOLUTION_PREFERENCE)
        return run_in(l, node, whole);
    lt_split split = lt_held_split(&l->holders, leader, axis, LT_MAX_RANK + 1 - whole->rank);
    lt_layout factored = *whole;
    factored.size[at] = split.sizes[split.count - 1];
    lt_layout_insert_factors(&factored, at, axis, &split, split.count - 1);
    lt_layout_keep_sample(&factored, &lt_holder_of(&l->holders, leader)->shape);
    return (split.count > 1 && run_in(l, node, &factored)) || run_in(l, node, whole);
}

static bool run_as_preferred(layouts *l, const lt_node *node) {
    const preference *preferred = &l->preferences[node->id];
    lt_layout layout = lt_layout_ordered(node->shape.rank, NULL);
    for (int i = 0; i < layout.rank; i++)
        layout.axis_of[i] = preferred->order[i];
    return preferred->strength != NO_PREFERENCE && run_in_whole_axes(l, node, &layout);
}

static bool is_held_like(const layouts *l, const lt_node *operand, const lt_node *leader) {
    lt_permutation its = lt_held_permutation(&l->holders, operand), other = lt_held_permutation(&l->holders, leader);
    return lt_shape_equal(&operand->shape, &leader->shape) && lt_permutation_equal(&its, &other) &&
           lt_shape_equal(&lt_holder_of(&l->holders, operand)->shape, &lt_holder_of(&l->holders, leader)->shape);
}

/* Most maps have only numbers and operands that are held alike. They run on the holders, with no layout to work out. */
static bool run_map_on_holders(layouts *l, const lt_node *map, const lt_node *leader) {
    if (map->op != &lt_op_map || lt_shape_elements(&leader->shape) < 2)
        return false;
    for (int i = 0; i < map->input_count; i++) {
        const lt_node *operand = map->inputs[i];
        if (operand != leader && lt_shape_elements(&operand->shape) != 1 && !is_held_like(l, operand, leader))
            return false;
    }
    lt_rewrite *rewrite = l->holders.rewrite;
    lt_shape ones = {lt_holder_of(&l->holders, leader)->shape.rank, {1, 1, 1, 1, 1, 1, 1, 1}};
    lt_node *inputs[LT_MAX_INPUTS];
    for (int i = 0; i < map->input_count; i++) {
        inputs[i] = lt_holder_of(&l->holders, map->inputs[i]);
        if (lt_shape_elements(&inputs[i]->shape) == 1)
            inputs[i] = lt_reshape(rewrite->to, inputs[i], &ones);
    }
    rewrite->replacement[map->id] = lt_graph_clone(rewrite->to, map, inputs);
    l->holders.permutations[map->id] = l->holders.permutations[leader->id];
    return true;
}

static bool run_reordered(layouts *l, const lt_node *node) {
    const lt_node *leader = leader_of(l, node);
    if (run_map_on_holders(l, node, leader))
        return true;
    lt_layout split, fewest;
    if (!lt_held_layout(&l->holders, leader, true, &split) || !lt_held_layout(&l->holders, leader, false, &fewest))
        return false;
    lt_layout_sink_grown_axes(&split, &leader->shape, &node->shape, &lt_holder_of(&l->holders, leader)->shape);

    /* If a later convolution forces a transpose anyway, it is cheapest before the tensor grows. That also lets the
     * convolution absorb padding. */
    bool grows = lt_shape_elements(&node->shape) > lt_shape_elements(&leader->shape);
    bool early = grows && l->preferences[node->id].strength == CONVOLUTION_PREFERENCE;
    if ((early || (serves(&fewest, node) && would_transpose(l, node, &fewest))) && run_as_preferred(l, node))
        return true;

    /* For the same reason, windows are gathered before a map enlarges them, as it does to make a mask. */
    lt_layout gathered = lt_layout_gathered(&fewest);
    if (grows && node->op == &lt_op_map && lt_layout_interleaves(&fewest) && run_in_whole_axes(l, node, &gathered))
        return true;
    if (run_map_unsplit(l, node, &split, &lt_holder_of(&l->holders, leader)->shape) ||
        run_unsqueezed(l, node, &split) || run_in(l, node, &split))
        return true;
    if (fewest.rank == node->shape.rank ? run_in_whole_axes(l, node, &fewest) : run_in(l, node, &fewest))
        return true;

    /* The node acts along an axis that is split into factors, so a transpose must bring the factors together. */
    return run_as_preferred(l, node) || run_in_whole_axes(l, node, &gathered);
}

/* The gates of a recurrent layer are several times as wide as its input, so a transpose is cheaper before their
 * product. */
static bool feeds_gates(const layouts *l, const lt_node *product) {
    return l->preferences[product->id].strength == RECURRENCE_PREFERENCE &&
           lt_shape_elements(&product->shape) > lt_shape_elements(&product->inputs[0]->shape);
}

/* A gather of whole rows from weights, such as an embedding, must not transpose all of those to suit its indices. */
static bool selects_rows(const lt_node *node) {
    return node->op == &lt_op_gather && node->inputs[0]->constant && !node->inputs[1]->constant &&
           lt_shape_elements(&node->inputs[1]->shape) < lt_shape_elements(&node->shape);
}

static void visit(layouts *l, const lt_node *node) {
    if (node->op == &lt_op_reshape) {
        l->holders.rewrite->replacement[node->id] = lt_holder_of(&l->holders, node->inputs[0]);
        l->holders.permutations[node->id] = l->holders.permutations[node->inputs[0]->id];
    } else if (node->op == &lt_op_transpose) {
        note_transpose(l, node);
    } else if (node->op == &lt_op_matmul && !feeds_gates(l, node)) {
        lt_lay_out_matmul(&l->holders, node);
    } else if (lt_is_over_all_rows(node)) {
        lt_lay_out_over_all_rows(&l->holders, node);
    } else if (!node->op->reorder || node->input_count == 0 || selects_rows(node) || !run_reordered(l, node)) {
        run_row_major(l, node);
    }
}

void lt_choose_layouts(lt_rewrite *rewrite) {
    const lt_graph *graph = rewrite->from;
    int64_t attrs_bytes = 0;
    for (int id = 0; id < graph->node_count; id++)
        attrs_bytes = lt_max(attrs_bytes, (int64_t)graph->nodes[id]->op->attrs_bytes);
    layouts l = {{rewrite, LT_PER_NODE(rewrite, const lt_permutation *)},
                 LT_PER_NODE(rewrite, preference),
                 lt_rewrite_array(rewrite, attrs_bytes, 1)};
    if (lt_rewrite_failed(rewrite))
        return;
    collect_preferences(&l);
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));)
        visit(&l, node);
    for (int i = 0; i < graph->output_count && !lt_rewrite_failed(rewrite); i++) {
        lt_graph_attribute(rewrite->to, graph->outputs[i].node);
        lt_graph_output(rewrite->to, lt_row_major(&l.holders, graph->outputs[i].node), graph->outputs[i].port);
    }
}

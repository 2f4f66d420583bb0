#include "passes/rematerialise/producers.h"

#include "ops/copy/copy.h"
#include "passes/rewrite.h"

#define LONG_AXIS 16
#define SEAM_RATIO 8

typedef struct duplication {
    lt_rewrite rewrite;
    int64_t kept_bytes;
    int node_limit;
    lt_node **copies; /* Indexed by the ids of the new graph. All entries are NULL between calls of own_copy. */
    bool changed;
} duplication;

int lt_leading_axis(const lt_shape *shape) {
    int leading = 0;
    for (int axis = 1; axis < shape->rank && shape->dims[leading] < LONG_AXIS; axis++)
        if (shape->dims[axis] > shape->dims[leading])
            leading = axis;
    return leading;
}

static bool is_large(const lt_node *node, int64_t kept_bytes) {
    return !node->constant && node->shape.rank > 0 && lt_node_bytes(node) > kept_bytes;
}

bool lt_reads_out_of_step(const lt_node *node, int input, int64_t kept_bytes) {
    const lt_node *operand = node->inputs[input];
    int axis = lt_leading_axis(&node->shape);
    if (node->op == &lt_op_concat && ((const lt_concat_attrs *)node->attrs)->axis == axis)
        return is_large(operand, kept_bytes) && 8 * operand->shape.dims[axis] < 7 * node->shape.dims[axis];
    if (node->op != &lt_op_slice || !is_large(operand, kept_bytes))
        return false;
    axis = lt_leading_axis(&operand->shape);
    int64_t step = ((const lt_slice_attrs *)node->attrs)->axes[axis].step;
    return step < 0 || 2 * node->shape.dims[axis] * step <= operand->shape.dims[axis];
}

bool lt_is_kept(const lt_node *node, int64_t kept_bytes) {
    /* A slice that runs along a large tensor, such as a column, is never kept. To hold it would take a pass over the
     * whole tensor first. */
    if (node->op == &lt_op_slice && is_large(node->inputs[0], kept_bytes) && !lt_reads_out_of_step(node, 0, kept_bytes))
        return false;
    int64_t limit = node->constant ? LT_SMALL_CONSTANT_BYTES : kept_bytes;
    return lt_node_source(node) || (!node->op->packs && lt_node_bytes(node) <= limit);
}

/* A seam is a few slices from one end of a large tensor, such as the rows that a roll wraps around. It is held however
 * wide they are. Otherwise every roll would double the nodes before it. */
static bool is_seam(const lt_node *node, int64_t kept_bytes) {
    return node->op == &lt_op_slice && lt_reads_out_of_step(node, 0, kept_bytes) &&
           SEAM_RATIO * lt_node_bytes(node) <= lt_node_bytes(node->inputs[0]);
}

static bool has_room(const duplication *s) {
    return !lt_rewrite_failed(&s->rewrite) && s->rewrite.to->node_count <= s->node_limit;
}

/* Appends a copy of `last` and of its producers, and returns the copy of `last`. A large input of the graph is copied
 * too, so that it is read twice instead of being held. */
static lt_node *own_copy(duplication *s, lt_node *last) {
    lt_graph *graph = s->rewrite.to;
    if (!has_room(s))
        return last;
    int first = last->id;
    s->copies[last->id] = last;
    for (int id = last->id; id >= first; id--)
        for (int i = 0; s->copies[id] && i < graph->nodes[id]->input_count; i++) {
            lt_node *operand = graph->nodes[id]->inputs[i];
            if (is_seam(operand, s->kept_bytes) ||
                (lt_is_kept(operand, s->kept_bytes) && !is_large(operand, s->kept_bytes)))
                continue;
            s->copies[operand->id] = operand;
            first = (int)lt_min(first, operand->id);
        }
    lt_node *copy = NULL;
    for (int id = first; id <= last->id; id++) {
        const lt_node *node = s->copies[id];
        lt_node *inputs[LT_MAX_INPUTS];
        for (int i = 0; node && i < node->input_count; i++)
            inputs[i] = s->copies[node->inputs[i]->id] ? s->copies[node->inputs[i]->id] : node->inputs[i];
        if (node)
            copy = s->copies[id] = lt_graph_clone(graph, node, inputs);
    }
    for (int id = first; id <= last->id; id++)
        s->copies[id] = NULL;
    s->changed = true;
    return copy;
}

static lt_node *rewrite_node(duplication *s, const lt_node *node) {
    lt_node *inputs[LT_MAX_INPUTS];
    lt_rewrite_inputs(&s->rewrite, node, inputs);
    for (int i = 0; i < node->input_count; i++)
        if (lt_reads_out_of_step(node, i, s->kept_bytes) && !is_seam(node->inputs[i], s->kept_bytes))
            inputs[i] = own_copy(s, inputs[i]);
    return lt_graph_clone(s->rewrite.to, node, inputs);
}

lt_status lt_duplicate_producers(const lt_graph *graph, int64_t kept_bytes, int node_limit, lt_graph *result,
                                 lt_error *error) {
    duplication s = {.kept_bytes = kept_bytes, .node_limit = node_limit};
    if (lt_rewrite_begin(&s.rewrite, graph, result))
        s.copies = lt_rewrite_array(&s.rewrite, node_limit, sizeof(lt_node *));
    for (const lt_node *node = NULL; has_room(&s) && (node = lt_rewrite_next(&s.rewrite, node));)
        s.rewrite.replacement[node->id] = rewrite_node(&s, node);
    bool worthwhile = s.changed && has_room(&s);
    if (worthwhile)
        lt_rewrite_outputs(&s.rewrite);
    lt_status status = lt_rewrite_end(&s.rewrite, error);
    if (status != LT_OK || !worthwhile)
        lt_graph_release(result);
    return status;
}

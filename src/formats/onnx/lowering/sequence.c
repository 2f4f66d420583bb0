#include "formats/onnx/lowering/sequence.h"

#include <inttypes.h>

#include "ops/copy/arrange.h"
#include "passes/lowering/readback.h"

/* A short file can copy a long sequence any number of times. */
#define MAX_LOWERING_MIB 40

const lt_sequence *lt_sequence_of(const lt_lowering *lowering, const lt_node *node) {
    return node && lt_node_source(node) ? lt_facts_of(lowering, node).note : NULL;
}

lt_node *lt_sequence_item(const lt_lowering *lowering, const lt_sequence *sequence, int index) {
    return lt_best_known(lowering, sequence->items[index]);
}

/* `items` is an array to share, or NULL for a new one. */
static lt_node *stand_in(lt_lowering *lowering, lt_node **items, int64_t count, int64_t capacity, lt_sequence **made) {
    lt_graph *graph = &lowering->graph;
    if (count > LT_MAX_SEQUENCE)
        lt_graph_fail(graph, LT_ERROR_DATA, "a sequence would have %" PRId64 " tensors, and the limit is %d", count,
                      LT_MAX_SEQUENCE);
    if (graph->zone.bytes + lowering->zone.bytes > MAX_LOWERING_MIB * LT_MIB)
        lt_graph_fail(graph, LT_ERROR_DATA, "with its sequences, the graph takes more than %d MiB", MAX_LOWERING_MIB);
    if (!lt_lowering_ok(lowering))
        return NULL;
    items = items ? items : lt_lowering_array(lowering, &lowering->zone, capacity, sizeof(lt_node *));
    *made = lt_lowering_array(lowering, &lowering->zone, 1, sizeof **made);
    lt_node *node = lt_graph_literal(graph, LT_F32, &(lt_shape){1, {0}}, NULL);
    lt_node_facts *facts = node ? lt_edit_facts(lowering, node) : NULL;
    if (!facts)
        return NULL;
    **made = (lt_sequence){.items = items, .count = (int)count, .capacity = (int)capacity};
    facts->note = *made;
    return node;
}

lt_node *lt_new_sequence(lt_lowering *lowering, int64_t count, lt_sequence **sequence) {
    return stand_in(lowering, NULL, count, count, sequence);
}

lt_node *lt_absent_value(lt_lowering *lowering) {
    lt_sequence *nothing;
    lt_node *node = lt_new_sequence(lowering, 0, &nothing);
    if (node)
        nothing->absent = true;
    return node;
}

/* A loop that appends in every iteration would otherwise take quadratic memory. */
lt_node *lt_edited_sequence(lt_lowering *lowering, const lt_sequence *old, int position, lt_node *item) {
    int change = item ? 1 : -1, count = old->count + change;
    bool shares = item && position == old->count && count <= old->capacity && !old->items[position];
    lt_sequence *edited;
    lt_node *node = stand_in(lowering, shares ? old->items : NULL, count, shares ? old->capacity : 2 * count, &edited);
    for (int i = shares ? position : 0; node && i < count; i++)
        edited->items[i] = item && i == position ? item : old->items[i < position ? i : i - change];
    return node;
}

lt_node *lt_joined_sequence(lt_lowering *lowering, const lt_sequence *sequence, int axis, bool stacks) {
    lt_graph *graph = &lowering->graph;
    lt_node **parts = lt_lowering_array(lowering, &lowering->scratch, sequence->count, sizeof(lt_node *));
    for (int i = 0; parts && i < sequence->count; i++) {
        lt_node *item = lt_sequence_item(lowering, sequence, i);
        const lt_shape *first = &sequence->items[0]->shape;
        if (stacks ? !lt_shape_equal(&item->shape, first) : item->shape.rank != first->rank)
            return lt_graph_fail(graph, LT_ERROR_DATA, "cannot join the tensors %s and %s of a sequence",
                                 lt_shape_text(first).text, lt_shape_text(&item->shape).text);
        parts[i] = stacks ? lt_insert_axis(graph, item, axis) : item;
    }
    return parts ? lt_concat(graph, parts, sequence->count, axis) : NULL;
}

lt_node *lt_unstacked(lt_lowering *lowering, lt_node *x, int axis) {
    lt_graph *graph = &lowering->graph;
    lt_sequence *sequence;
    lt_node *node = lt_new_sequence(lowering, x->shape.dims[axis], &sequence);
    for (int i = 0; node && i < sequence->count; i++)
        sequence->items[i] = lt_drop_axes(graph, lt_pick(graph, x, axis, i), 1U << axis);
    return lt_lowering_ok(lowering) ? node : NULL;
}

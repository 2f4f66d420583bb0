/* Remembers which MaxPool gave a tensor of indices, since a MaxUnpool cannot tell the size of that pool's input from
 * its own operands. */
#include <string.h>

#include "formats/onnx/driver.h"

void lt_record_index_origin(lt_operation *op, const lt_node *indices, lt_index_origin origin) {
    lt_lowering *lowering = lt_attempt_of(op)->lowering;
    lt_index_origin *kept = lt_lowering_array(lowering, &lowering->zone, 1, sizeof *kept);
    lt_fact *fact = kept && indices ? lt_fact_of(lowering, indices) : NULL;
    if (fact) {
        *kept = origin;
        fact->origin = kept;
    }
}

static bool end_alike(const lt_shape *a, const lt_shape *b, int axes) {
    return a->rank >= axes &&
           memcmp(a->dims + a->rank - axes, b->dims + b->rank - axes, (size_t)axes * sizeof *a->dims) == 0;
}

/* Exporters cast the indices and shift them between their own convention and ONNX's, so this searches back through
 * all integer tensors, the latest first. */
const lt_index_origin *lt_find_index_origin(lt_operation *op, const lt_node *indices, int spatial_axes) {
    const lt_lowering *lowering = lt_attempt_of(op)->lowering;
    bool *reached = lt_operation_array(op, indices->id + 1, sizeof *reached);
    if (!reached)
        return NULL;
    reached[indices->id] = true;
    for (int id = indices->id; id >= 0; id--) {
        const lt_node *node = op->graph->nodes[id];
        if (!reached[id] || lt_dtype_is_float(node->dtype) || node->dtype == LT_BOOL)
            continue;
        const lt_index_origin *origin = id < lowering->fact_capacity ? lowering->facts[id].origin : NULL;
        if (origin && end_alike(&node->shape, &indices->shape, spatial_axes))
            return origin;
        for (int i = 0; i < node->input_count; i++)
            reached[node->inputs[i]->id] = true;
    }
    return NULL;
}

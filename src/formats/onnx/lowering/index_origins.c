#include "formats/onnx/lowering/index_origins.h"

#include <string.h>

void lt_record_index_origin(lt_operation *op, const lt_node *indices, lt_index_origin origin) {
    lt_lowering *lowering = op->lowering;
    lt_index_origin *kept = lt_lowering_array(lowering, &lowering->zone, 1, sizeof *kept);
    lt_node_facts *facts = kept && indices && !lt_node_source(indices) ? lt_edit_facts(lowering, indices) : NULL;
    if (facts) {
        *kept = origin;
        facts->note = kept;
    }
}

const lt_index_origin *lt_own_index_origin(const lt_operation *op, const lt_node *indices) {
    /* The note on a leaf is a sequence. */
    return lt_node_source(indices) ? NULL : lt_facts_of(op->lowering, indices).note;
}

static bool end_alike(const lt_shape *a, const lt_shape *b, int axes) {
    return a->rank >= axes &&
           memcmp(a->dims + a->rank - axes, b->dims + b->rank - axes, (size_t)axes * sizeof *a->dims) == 0;
}

/* Exporters cast the indices and shift them between their own convention and ONNX's, so this searches back through
 * all integer tensors, the latest first. */
const lt_index_origin *lt_find_index_origin(lt_operation *op, const lt_node *indices, int spatial_axes) {
    bool *reached = lt_operation_array(op, indices->id + 1, sizeof *reached);
    if (!reached)
        return NULL;
    reached[indices->id] = true;
    for (int id = indices->id; id >= 0; id--) {
        const lt_node *node = op->graph->nodes[id];
        if (!reached[id] || lt_dtype_is_float(node->dtype) || node->dtype == LT_BOOL)
            continue;
        const lt_index_origin *origin = lt_own_index_origin(op, node);
        if (origin && end_alike(&node->shape, &indices->shape, spatial_axes))
            return origin;
        for (int i = 0; i < node->input_count; i++)
            reached[node->inputs[i]->id] = true;
    }
    return NULL;
}

#include "ops/foreign/call.h"

#include <string.h>

#include "ops/foreign/foreign.h"

int64_t lt_foreign_bytes(const lt_node *node) {
    int64_t bytes = lt_node_bytes(node);
    for (int i = 0; i < node->input_count; i++)
        bytes += lt_node_bytes(node->inputs[i]);
    return bytes;
}

int64_t lt_foreign_scratch_bytes(const lt_node *node, const lt_shape *extent) {
    return lt_shape_equal(extent, &node->shape) ? 0 : lt_node_bytes(node);
}

bool lt_foreign_writes_in_place(const lt_call *call) {
    lt_shape extent = lt_region_extent(&call->region);
    return lt_shape_equal(&extent, &call->node->shape);
}

/* Returns false for a view that wraps around, which strides cannot describe. */
static bool describe(const lt_node *node, const lt_view *view, lt_array *array) {
    *array = (lt_array){.dtype = node->dtype, .shape = node->shape};
    if (lt_shape_elements(&node->shape) == 0)
        return true;
    array->data = lt_view_at(view, (int64_t[LT_MAX_RANK]){0});
    memcpy(array->strides, view->stride, sizeof array->strides);
    int ring = view->ring_axis;
    return ring < 0 || lt_view_unbroken(view, ring, 0, node->shape.dims[ring]) == node->shape.dims[ring];
}

lt_status lt_call_foreign(const lt_call *call, lt_view *result, lt_error *error) {
    const lt_node *node = call->node;
    const lt_foreign_attrs *attrs = node->attrs;
    lt_region whole = lt_region_whole(&node->shape);
    *result = lt_foreign_writes_in_place(call) ? call->output
                                               : lt_view_dense(call->scratch, &whole, lt_dtype_bytes(node->dtype));
    lt_array operands[LT_MAX_INPUTS], written;
    bool is_strided = describe(node, result, &written);
    for (int i = 0; i < node->input_count; i++)
        is_strided &= describe(node->inputs[i], &call->inputs[i], &operands[i]);
    if (!is_strided)
        return lt_fail(error, LT_ERROR_SYSTEM, "a foreign call's tensor wraps around in its buffer");
    if (attrs->callback(attrs->user, attrs->number, operands, node->input_count, &written) != 0)
        return lt_fail(error, LT_ERROR_DATA, "the foreign call has failed");
    return LT_OK;
}

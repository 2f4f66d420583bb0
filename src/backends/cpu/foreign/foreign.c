/* The CPU's kernel for a foreign call. The callback computes the whole result or nothing. For a smaller region it
 * therefore writes to the scratch, so a plan gains neither time nor memory by dividing the node. */
#include "backends/cpu/foreign/foreign.h"

#include <string.h>

#include "backends/cpu/strided_copy.h"
#include "ops/foreign/foreign.h"

/* Nothing is known of the callback, so these only say that it is far dearer than a copy. */
#define CALL_SECONDS 100e-6
#define BYTE_SECONDS 1e-9

static bool foreign_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                         lt_cost *cost) {
    (void)machine, (void)algorithm;
    int64_t bytes = lt_node_bytes(node);
    for (int i = 0; i < node->input_count; i++)
        bytes += lt_node_bytes(node->inputs[i]);
    cost->seconds = CALL_SECONDS + BYTE_SECONDS * (double)bytes;
    cost->scratch_bytes = lt_shape_equal(extent, &node->shape) ? 0 : lt_node_bytes(node);
    return true;
}

static void foreign_region_cost(const lt_node *node, const lt_region *region, lt_cost *cost) {
    lt_shape extent = lt_region_extent(region);
    foreign_cost(node, NULL, &extent, 0, cost);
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

static lt_status foreign_run(const lt_call *call, lt_error *error) {
    const lt_node *node = call->node;
    const lt_foreign_attrs *attrs = node->attrs;
    lt_region whole = lt_region_whole(&node->shape);
    lt_shape extent = lt_region_extent(&call->region);
    bool is_whole = lt_shape_equal(&extent, &node->shape);
    lt_view output = is_whole ? call->output : lt_view_dense(call->scratch, &whole, lt_dtype_bytes(node->dtype));
    lt_array operands[LT_MAX_INPUTS], result;
    bool is_strided = describe(node, &output, &result);
    for (int i = 0; i < node->input_count; i++)
        is_strided &= describe(node->inputs[i], &call->inputs[i], &operands[i]);
    if (!is_strided)
        return lt_fail(error, LT_ERROR_SYSTEM, "a foreign call's tensor wraps around in its buffer");
    if (attrs->callback(attrs->user, attrs->number, operands, node->input_count, &result) != 0)
        return lt_fail(error, LT_ERROR_DATA, "the foreign call has failed");
    if (!is_whole)
        lt_copy_region(call, &call->region, &output);
    return LT_OK;
}

const lt_kernel lt_cpu_foreign = {.cost = foreign_cost, .region_cost = foreign_region_cost, .run = foreign_run};

#include "backends/cuda/kernels/product/windows.h"

#include "backends/cuda/kernels/common/calls.h"

lt_cuda_windows lt_cuda_windows_of(const lt_call *call, const lt_product *product, int spatial) {
    lt_shape rows = lt_region_extent(&call->region);
    rows.rank = product->axes;
    lt_cuda_windows w = {.rows = lt_cuda_box_of(&rows, 1),
                         .input = lt_cuda_input(call, 0),
                         .count = spatial,
                         .channel_axis = product->axes,
                         .taps = product->taps,
                         .inputs = product->inputs,
                         .outputs = lt_cuda_divisor_of(product->outputs)};
    for (int axis = 0; axis < product->axes; axis++) {
        const lt_product_axis *along = &product->axis[axis];
        if (axis == 0 || axis > spatial)
            lt_cuda_shift(&w.input, axis, call->region.lo[axis]);
        else
            w.axes[axis - 1] = (lt_cuda_window_axis){lt_cuda_divisor_of(along->taps),
                                                     lt_product_source(along, call->region.lo[axis], 0), along->stride,
                                                     along->dilation, call->node->inputs[0]->shape.dims[axis]};
    }
    return w;
}

double lt_cuda_windows_bytes(const lt_node *node, const lt_region *region, const lt_product *product, int spatial) {
    if (lt_region_empty(region))
        return 0;
    lt_region need;
    node->op->needs(node, region, 0, &need);
    lt_shape read = lt_region_extent(&need);
    for (int axis = 1; axis <= spatial; axis++) {
        const lt_product_axis *along = &product->axis[axis];
        lt_cuda_comb comb = {lt_product_source(along, region->lo[axis], 0), region->hi[axis] - region->lo[axis],
                             along->stride, along->taps, along->dilation};
        read.dims[axis] = lt_cuda_combed(comb, node->inputs[0]->shape.dims[axis]);
    }
    return (double)lt_shape_elements(&read) * lt_dtype_bytes(node->inputs[0]->dtype);
}

lt_cuda_group_span lt_cuda_groups_between(const lt_product *product, int64_t first, int64_t end) {
    int64_t group = first / product->outputs;
    return (lt_cuda_group_span){group, lt_ceil_div(end, product->outputs) - group,
                                lt_ceil_div(lt_min(product->outputs, end - first), LT_CUDA_TILE)};
}

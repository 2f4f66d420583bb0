#include "backends/cuda/kernels/index/index.h"

#include <stddef.h>

#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/copy/copy.h"
#include "backends/cuda/kernels/index/sort.h"
#include "ops/index/index.h"

enum { DATA, INDICES, UPDATES };

/* A view that counts from 0 along the node's axis. */
static lt_cuda_view input_across(const lt_call *call, int input) {
    int axis = lt_index_attrs_of(call->node)->axis;
    lt_cuda_view view = lt_cuda_input_in_region(call, input);
    lt_cuda_shift(&view, axis, -call->region.lo[axis]);
    return view;
}

/* True if neighbours along the last axis follow the same index. */
static bool has_runs(const lt_node *node) {
    int last = node->shape.rank - 1;
    return lt_index_attrs_of(node)->axis != last && node->inputs[INDICES]->shape.dims[last] == 1;
}

/* ---- Gather ---- */

/* It reads no more elements of the data than it writes. */
static void gather_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    double written = lt_cuda_output_bytes(node, region), data = lt_cuda_input_bytes(node, region, DATA);
    cost->launches = 1;
    cost->moved_bytes = written + (data < written ? data : written) + lt_cuda_input_bytes(node, region, INDICES);
}

static lt_status gather_run(const lt_call *call, lt_error *error) {
    const lt_node *node = call->node;
    lt_shape extent = lt_region_extent(&call->region);
    lt_cuda_index_arguments a = {.output = lt_cuda_output_in_region(call),
                                 .data = input_across(call, DATA),
                                 .indices = lt_cuda_input_in_region(call, INDICES),
                                 .reporter = lt_cuda_reporter_of(call),
                                 .axis = lt_index_attrs_of(node)->axis,
                                 .byte_indices = lt_is_lookup(node)};
    a.size = node->inputs[DATA]->shape.dims[a.axis];
    if (a.size == 0)
        return lt_fail(error, LT_ERROR_DATA, "every index is out of range for an axis of size 0");
    a.box = lt_cuda_box_of(&extent,
                           has_runs(node) ? lt_cuda_word_lanes(&extent, (lt_cuda_view[]){a.output, a.data}, 2) : 1);
    a.word_bytes = a.box.lanes * lt_dtype_bytes(node->dtype);
    return lt_cuda_launch_threads(call, &(lt_cuda_entry){"index/gather.cu", "gather", NULL}, a.box.count, &a, error);
}

/* ---- Scatter ---- */

static lt_cuda_sorting sorting_of_indices(const lt_node *node) {
    int axis = lt_index_attrs_of(node)->axis;
    return (lt_cuda_sorting){INDICES, axis, .targets = node->shape.dims[axis]};
}

static void scatter_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    lt_cuda_sorting sorting = sorting_of_indices(node);
    lt_cuda_sort_tally(node, region, &sorting, cost);
    lt_cuda_one_pass(node, region, cost);
}

static lt_status scatter_run(const lt_call *call, lt_error *error) {
    const lt_node *node = call->node;
    lt_cuda_sorting sorting = sorting_of_indices(node);
    lt_shape extent = lt_region_extent(&call->region);
    lt_cuda_index_arguments a = {.box = lt_cuda_box_of(&extent, has_runs(node) ? LT_CUDA_QUAD : 1),
                                 .output = lt_cuda_output_in_region(call),
                                 .data = lt_cuda_input_in_region(call, DATA),
                                 .updates = input_across(call, UPDATES),
                                 .reporter = lt_cuda_reporter_of(call),
                                 .first = call->region.lo[sorting.axis],
                                 .size = node->inputs[INDICES]->shape.dims[sorting.axis],
                                 .axis = sorting.axis,
                                 .combine = lt_index_attrs_of(node)->combine};
    for (int axis = 0; axis < extent.rank; axis++)
        a.updated[axis] = node->inputs[UPDATES]->shape.dims[axis] - call->region.lo[axis];
    LT_TRY(lt_cuda_sort(call, &sorting, &a.sorted, error));
    lt_cuda_entry entry = {"index/scatter.cu", "scatter", lt_cuda_number_settings(node->dtype)};
    return lt_cuda_launch_threads(call, &entry, a.box.count, &a, error);
}

/* ---- Top indices ---- */

static lt_cuda_sorting sorting_of_values(const lt_node *node) {
    const lt_index_attrs *attrs = lt_index_attrs_of(node);
    return (lt_cuda_sorting){DATA, attrs->axis, .descending = attrs->largest};
}

static void top_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    lt_cuda_sorting sorting = sorting_of_values(node);
    lt_cuda_sort_tally(node, region, &sorting, cost);
    lt_cuda_one_pass(node, region, cost);
    /* Of the sorted entries, only the region's indices are read. */
    double entries = lt_cuda_input_bytes(node, region, DATA) / lt_dtype_bytes(node->inputs[DATA]->dtype);
    cost->moved_bytes += lt_cuda_output_bytes(node, region) - entries * sizeof(lt_cuda_ranked);
}

static lt_status top_run(const lt_call *call, lt_error *error) {
    lt_cuda_sorting sorting = sorting_of_values(call->node);
    lt_cuda_view sorted, output = lt_cuda_output_in_region(call);
    LT_TRY(lt_cuda_sort(call, &sorting, &sorted, error));
    lt_cuda_shift(&sorted, sorting.axis, call->region.lo[sorting.axis]);
    sorted.data += offsetof(lt_cuda_ranked, index);
    lt_shape extent = lt_region_extent(&call->region);
    return lt_cuda_copy(call, &extent, &output, &sorted, error);
}

LT_CUDA_KERNEL(lt_cuda_gather, gather_tally, gather_run);
LT_CUDA_KERNEL(lt_cuda_scatter, scatter_tally, scatter_run);
LT_CUDA_KERNEL(lt_cuda_top_indices, top_tally, top_run);

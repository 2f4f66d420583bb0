#include "backends/cuda/kernels/index/sort.h"

#include "backends/cuda/kernels/common/calls.h"

#define ENTRY_BYTES ((int64_t)sizeof(lt_cuda_ranked))

static int merge_passes(int64_t length) {
    int passes = 0;
    for (int64_t run = LT_CUDA_FIRST_RUN; run < length; run *= LT_CUDA_MERGED_RUNS)
        passes++;
    return passes;
}

void lt_cuda_sort_tally(const lt_node *node, const lt_region *region, const lt_cuda_sorting *sorting, lt_cost *cost) {
    const lt_shape *shape = &node->inputs[sorting->input]->shape;
    int passes = merge_passes(shape->dims[sorting->axis]);
    int64_t bytes = ENTRY_BYTES;
    for (int axis = 0; axis < shape->rank; axis++)
        bytes *=
            axis == sorting->axis ? shape->dims[axis] : lt_min(shape->dims[axis], region->hi[axis] - region->lo[axis]);
    cost->launches = 1 + passes;
    cost->scratch_bytes = passes > 0 ? 2 * bytes : bytes;
    cost->moved_bytes = 2 * (double)bytes * (1 + passes);
}

lt_status lt_cuda_sort(const lt_call *call, const lt_cuda_sorting *sorting, lt_cuda_view *sorted, lt_error *error) {
    const lt_node *input = call->node->inputs[sorting->input];
    lt_region need;
    call->node->op->needs(call->node, &call->region, sorting->input, &need);
    lt_shape lines = lt_region_extent(&need);
    int64_t length = input->shape.dims[sorting->axis], entries = lt_shape_elements(&lines);
    lines.dims[sorting->axis] = length > 0;
    lt_cuda_sort_arguments a = {.lines = lt_cuda_box_of(&lines, 1),
                                .values = lt_cuda_input(call, sorting->input),
                                .reporter = lt_cuda_reporter_of(call),
                                .to = call->scratch,
                                .length = lt_cuda_divisor_of(length),
                                .targets = sorting->targets,
                                .axis = sorting->axis,
                                .descending = sorting->descending};
    lt_cuda_shift_to(&a.values, &need);
    lt_cuda_entry entry = {"index/sort.cu", "sort_runs", lt_cuda_number_settings(input->dtype)};
    LT_TRY(lt_cuda_launch_threads(call, &entry, entries, &a, error));
    entry.name = "merge_runs";
    for (a.run = LT_CUDA_FIRST_RUN; a.run < length; a.run *= LT_CUDA_MERGED_RUNS) {
        a.from = a.to;
        a.to = a.from == call->scratch ? a.from + entries : call->scratch;
        LT_TRY(lt_cuda_launch_threads(call, &entry, entries, &a, error));
    }
    *sorted = lt_cuda_dense(a.to, &lines, length * ENTRY_BYTES, LT_I64);
    for (int axis = 0; axis < lines.rank; axis++)
        if (input->shape.dims[axis] == 1)
            lt_cuda_broadcast(sorted, axis);
    sorted->stride[sorting->axis] = ENTRY_BYTES;
    return LT_OK;
}

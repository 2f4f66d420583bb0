/* Launches iota and random. */
#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/elementwise/arguments.h"
#include "backends/cuda/kernels/elementwise/elementwise.h"
#include "ops/elementwise/random.h"

/* `a` comes with the strides of its positions. */
static lt_status write_sequence(const lt_call *call, const char *name, lt_cuda_sequence_arguments *a, lt_error *error) {
    for (int axis = 0; axis < call->region.rank; axis++)
        a->first += call->region.lo[axis] * a->positions.stride[axis];
    a->positions.ring_axis = -1;
    lt_cuda_view views[] = {lt_cuda_output_in_region(call), a->positions};
    lt_shape extent = lt_region_extent(&call->region), folded = lt_cuda_fold(&extent, views, LT_COUNT(views));
    a->output = views[0];
    a->positions = views[1];
    a->box = lt_cuda_box_of(&folded, lt_cuda_unbroken_lanes(&folded, views, 1, LT_CUDA_QUAD));
    return lt_cuda_launch_threads(call, &(lt_cuda_entry){"elementwise/sequence.cu", name, NULL}, a->box.count, a,
                                  error);
}

static lt_status iota_run(const lt_call *call, lt_error *error) {
    return write_sequence(call, "count_up", &(lt_cuda_sequence_arguments){.positions.stride = {1}}, error);
}

static lt_status random_run(const lt_call *call, lt_error *error) {
    const lt_random_attrs *attrs = call->node->attrs;
    lt_cuda_sequence_arguments a = {.seed = (const int64_t *)lt_cuda_input(call, 0).data, .stream = attrs->stream};
    for (int axis = 0; axis < call->region.rank; axis++)
        a.positions.stride[axis] = attrs->axes[axis].stride;
    return write_sequence(call, "draw", &a, error);
}

LT_CUDA_KERNEL(lt_cuda_iota, lt_cuda_one_pass, iota_run);
LT_CUDA_KERNEL(lt_cuda_random, lt_cuda_one_pass, random_run);

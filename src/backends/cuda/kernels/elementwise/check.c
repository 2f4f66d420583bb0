/* Launches the type check and the range check. */
#include "ops/elementwise/check.h"

#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/elementwise/arguments.h"
#include "backends/cuda/kernels/elementwise/elementwise.h"

static lt_status check_run(const lt_call *call, lt_error *error) {
    lt_check_rule rule = lt_check_rule_of(call->node);
    lt_cuda_view views[] = {lt_cuda_output_in_region(call), lt_cuda_input_in_region(call, 0)};
    lt_shape extent = lt_region_extent(&call->region), folded = lt_cuda_fold(&extent, views, LT_COUNT(views));
    lt_cuda_check_arguments a = {
        .box = lt_cuda_box_of(&folded, lt_cuda_unbroken_lanes(&folded, views, LT_COUNT(views), LT_CUDA_QUAD)),
        .reporter = lt_cuda_reporter_of(call),
        .output = views[0],
        .input = views[1],
        .low = rule.low,
        .high = rule.high,
        .lowest = rule.lowest,
        .highest = rule.highest,
        .also_held = rule.also_held,
        .whole = rule.whole,
        .infinite = rule.infinite,
    };
    lt_cuda_entry entry = {"elementwise/check.cu", "check", lt_cuda_number_settings(call->node->dtype)};
    return lt_cuda_launch_threads(call, &entry, a.box.count, &a, error);
}

LT_CUDA_KERNEL(lt_cuda_checked_copy, lt_cuda_one_pass, check_run);

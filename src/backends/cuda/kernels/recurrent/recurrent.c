/* Launches a recurrent layer or its gradient. A small layer takes all its steps in one launch, with a block for each
 * sample. A large one spreads its units over many blocks, and takes a launch for each phase of each step. */
#include "backends/cuda/kernels/recurrent/recurrent.h"

#include <stdio.h>

#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/recurrent/arguments.h"
#include "ops/recurrent/gradient.h"

#define PHASE_SECONDS 2e-6 /* The latency of a phase within a launch. */

static bool is_layer(const lt_node *node) {
    return node->op == &lt_op_recurrent;
}

static int step_phases(const lt_node *node) {
    return 1 + !is_layer(node) + (lt_recurrence_of(node)->cell == LT_CELL_GRU_RESET_FIRST);
}

static bool is_small(const lt_node *node) {
    return lt_recurrence_of(node)->units <= LT_CUDA_SHARED_UNITS;
}

static bool carries(const lt_node *node, const lt_region *region) {
    return region->hi[LT_TIME_AXIS] - region->lo[LT_TIME_AXIS] < node->shape.dims[LT_TIME_AXIS];
}

/* The planes that the phases of one step read and write together, at most. */
static int planes_moved(const lt_node *node) {
    lt_cell cell = lt_recurrence_of(node)->cell;
    int extra = cell == LT_CELL_GRU_RESET_FIRST ? 5 : 0;
    return extra + 2 * lt_state_parts(cell) + (is_layer(node) ? 0 : 2 * lt_gate_count(cell) + lt_state_parts(cell) + 1);
}

static void recurrent_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    const lt_recurrence_attrs *r = lt_recurrence_of(node);
    lt_shape extent = lt_region_extent(region);
    int64_t steps = extent.dims[LT_TIME_AXIS], phases = steps * step_phases(node);
    int64_t plane_bytes = extent.dims[LT_BATCH_AXIS] * r->units * lt_dtype_bytes(node->dtype);
    double state_bytes = (double)(lt_state_parts(r->cell) * plane_bytes);
    lt_cuda_one_pass(node, region, cost);
    cost->multiply_adds +=
        (double)(steps * extent.dims[LT_BATCH_AXIS]) * lt_gate_count(r->cell) * (double)r->units * (double)r->units;
    cost->moved_bytes += state_bytes * (carries(node, region) + (!is_layer(node) && !lt_starts_scan(node, region)));
    if (is_small(node)) {
        cost->seconds += (double)phases * PHASE_SECONDS;
        return;
    }
    cost->launches += (int)lt_min(phases + 1, INT32_MAX / 2);
    cost->scratch_bytes = LT_CUDA_CELL_PLANES * plane_bytes;
    cost->moved_bytes += (double)steps * planes_moved(node) * (double)plane_bytes + 2 * state_bytes;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]->shape.rank == 1)
            cost->moved_bytes += (double)(steps - 1) * lt_cuda_input_bytes(node, region, i);
}

static void take_attributes(const lt_node *node, lt_cuda_recurrent_arguments *a) {
    if (!is_layer(node)) {
        const lt_recurrent_gradient_attrs *attrs = node->attrs;
        a->keep = attrs->keep;
        a->reset = attrs->reset;
        a->through = attrs->through;
        a->forget = attrs->forget;
        return;
    }
    const lt_recurrent_attrs *attrs = node->attrs;
    a->mask = attrs->mask;
    a->vector = attrs->vector;
    a->clip = attrs->clip;
    for (int i = 0; i < LT_COUNT(a->activations); i++)
        a->activations[i] = (lt_cuda_gate_activation){(int32_t)attrs->activations[i].function,
                                                      attrs->activations[i].alpha, attrs->activations[i].beta};
}

static lt_cuda_view from_corner(const lt_call *call, lt_cuda_view view, int rank) {
    for (int axis = 0; rank > 1 && axis < LT_STATE_AXIS; axis++)
        lt_cuda_shift(&view, axis, call->region.lo[axis]);
    return view;
}

static lt_status recurrent_run(const lt_call *call, lt_error *error) {
    const lt_node *node = call->node;
    const lt_recurrence_attrs *r = lt_recurrence_of(node);
    lt_shape extent = lt_region_extent(&call->region);
    lt_cuda_recurrent_arguments a = {
        .output = from_corner(call, lt_cuda_view_of(&call->output, node->dtype), extent.rank),
        .planes = is_small(node) ? NULL : call->scratch,
        .carry = call->carry,
        .steps = extent.dims[LT_TIME_AXIS],
        .first_channel = call->region.lo[LT_STATE_AXIS],
        .end_channel = call->region.hi[LT_STATE_AXIS],
        .units = (int32_t)r->units,
        .unit_blocks = is_small(node) ? 1 : (int32_t)lt_ceil_div(r->units, LT_UNIT_PANEL),
        .step_phases = step_phases(node),
        .reverse = r->reverse,
        .starts = lt_starts_scan(node, &call->region),
    };
    take_attributes(node, &a);
    for (int i = 0; i < node->input_count; i++)
        a.inputs[i] = from_corner(call, lt_cuda_input(call, i), node->inputs[i]->shape.rank);

    char settings[96];
    (void)snprintf(settings, sizeof settings, "%s#define CELL %d\n", lt_cuda_number_settings(node->dtype), r->cell);
    lt_cuda_entry entry = {"recurrent/recurrent.cu", is_layer(node) ? "layer" : "gradient", settings};
    for (int64_t phases = a.steps * a.step_phases + 2; a.end_phase < phases; a.first_phase = a.end_phase) {
        a.end_phase = is_small(node) ? phases : a.first_phase + 1;
        LT_TRY(lt_cuda_launch(lt_cuda_device_of(call->machine), &entry, extent.dims[LT_BATCH_AXIS] * a.unit_blocks, &a,
                              error));
    }
    return LT_OK;
}

LT_CUDA_KERNEL(lt_cuda_recurrent, recurrent_tally, recurrent_run);

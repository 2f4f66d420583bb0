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

/* The planes that the phases of one step read and write together. */
static int planes_moved(const lt_node *node) {
    lt_cell cell = lt_recurrence_of(node)->cell;
    if (cell == LT_CELL_GRU_RESET_FIRST)
        return is_layer(node) ? 7 : 12;
    return 2 * lt_state_parts(cell) + (is_layer(node) ? 0 : 2 * lt_gate_count(cell) + 2);
}

/* What a call reads of an input. Each launch of a large layer reads the weights and the vector again. */
static double read_bytes(const lt_node *node, const lt_region *region, int input) {
    const lt_recurrence_attrs *r = lt_recurrence_of(node);
    double bytes = lt_cuda_input_bytes(node, region, input), gates = lt_gate_count(r->cell);
    double gate_bytes = (double)(r->units * lt_dtype_bytes(node->dtype));
    double times = is_small(node) ? 1 : (double)(region->hi[LT_TIME_AXIS] - region->lo[LT_TIME_AXIS]);
    bool lacks_a_gate = is_layer(node) && r->cell == LT_CELL_LSTM_COUPLED;
    if (input == LT_RECURRENT_WEIGHTS)
        return times * gates * (double)r->units * gate_bytes;
    if (node->inputs[input]->shape.rank == 1)
        return times * (bytes - (lacks_a_gate ? gate_bytes : 0));
    if (input == LT_RECURRENT_INPUT && lacks_a_gate)
        return bytes / gates * (gates - 1);
    return is_layer(node) && input == LT_RECURRENT_INITIAL && !lt_starts_scan(node, region) ? 0 : bytes;
}

static double state_bytes(const lt_node *node, const lt_region *region) {
    const lt_recurrence_attrs *r = lt_recurrence_of(node);
    int64_t samples = region->hi[LT_BATCH_AXIS] - region->lo[LT_BATCH_AXIS];
    return (double)(lt_state_parts(r->cell) * samples * r->units * lt_dtype_bytes(node->dtype));
}

/* A large layer's last launch reads the state from its planes. */
static double carrying_bytes(const lt_node *node, const lt_region *region) {
    return (is_small(node) ? 1 : 2) * state_bytes(node, region);
}

static void recurrent_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    const lt_recurrence_attrs *r = lt_recurrence_of(node);
    lt_shape extent = lt_region_extent(region);
    int64_t steps = extent.dims[LT_TIME_AXIS], phases = steps * step_phases(node);
    int64_t plane_bytes = extent.dims[LT_BATCH_AXIS] * r->units * lt_dtype_bytes(node->dtype);
    cost->launches = 1;
    cost->multiply_adds =
        (double)(steps * extent.dims[LT_BATCH_AXIS]) * lt_gate_count(r->cell) * (double)r->units * (double)r->units;
    cost->moved_bytes = lt_cuda_output_bytes(node, region) + carries(node, region) * carrying_bytes(node, region) +
                        (lt_starts_scan(node, region) ? 0 : state_bytes(node, region));
    for (int i = 0; i < node->input_count; i++)
        cost->moved_bytes += read_bytes(node, region, i);
    if (is_small(node)) {
        cost->seconds += (double)phases * PHASE_SECONDS;
        return;
    }
    cost->launches += (int)lt_min(phases + 1, INT32_MAX / 2);
    cost->scratch_bytes = LT_CUDA_CELL_PLANES * plane_bytes;
    cost->moved_bytes += (double)steps * planes_moved(node) * (double)plane_bytes + state_bytes(node, region);
}

/* A part of the time axis has no carry if it is all that its tile needs. */
static double recurrent_excess(const lt_call *call) {
    int unused_carries = carries(call->node, &call->region) - (call->carry != NULL);
    return lt_cuda_repeated_bytes(call) + unused_carries * carrying_bytes(call->node, &call->region);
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

LT_CUDA_SPARSE_KERNEL(lt_cuda_recurrent, recurrent_tally, recurrent_excess, recurrent_run);

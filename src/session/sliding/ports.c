#include "session/sliding/ports.h"

#include <inttypes.h>

#include "ops/compose.h"
#include "ops/elementwise/iota.h"
#include "passes/processing/framing.h"
#include "passes/processing/nodes.h"
#include "session/codecs.h"
#include "session/failure.h"
#include "session/regions.h"

/* MONAI's Gaussian: its deviation as a share of the window, and the least weight. */
#define DEVIATION 0.125
#define LEAST_WEIGHT 1e-3

/* ---- Inputs ---- */

/* The first of a given array's spatial axes, or -1 if it does not have `count` of them. */
static int first_spatial_axis(const lt_session *session, int index, int count) {
    int declared = session->bindings[index].declared.shape.rank, given = session->given[index].shape.rank;
    int rank = declared < 0 ? given : declared;
    lt_axis_roles roles = lt_caller_roles(&session->processing, index, rank);
    return lt_spatial_count(roles) == count ? given - count - (roles.channels == rank - 1 && given > count) : -1;
}

/* Writing the last axis a slice at a time would be slow, and so would decoding a file in another order than its own. */
static int choose_band_axis(const lt_session *session, const lt_window_grid *grid, int main) {
    int best = 0;
    for (int axis = 1; axis < grid->rank - 1 && !lt_is_sequential(&session->bindings[main]); axis++)
        if (grid->axes[axis].count > grid->axes[best].count)
            best = axis;
    return best;
}

static lt_status place_grid(lt_sliding_run *sliding, lt_error *error) {
    const lt_session *session = sliding->session;
    const lt_shape *window = &session->windows.shape;
    int main = lt_main_input(session->model), count = window->rank;
    for (int i = 0; i < session->input_count; i++)
        if (lt_is_framed(lt_processing_at(&session->processing, i)))
            return lt_fail(error, LT_ERROR_USAGE, "windows cannot be combined with resizing or cropping");
    for (int other = LT_MOST_WINDOW_AXES; window->rank == 1 && other > 1; other--)
        count = first_spatial_axis(session, main, other) >= 0 ? other : count;
    int first = session->input_count ? first_spatial_axis(session, main, count) : -1;
    const lt_given *given = &session->given[main];
    if (first < 0 || lt_shape_elements(&given->shape) == 0)
        return lt_fail(error, LT_ERROR_DATA,
                       "%.400s: windows of %s need an input with as many spatial axes, and it has the shape %s; if it "
                       "has them, set its channel axis",
                       lt_origin_of(session, given), lt_shape_text(window).text, lt_shape_text(&given->shape).text);
    sliding->grid.rank = count;
    for (int axis = 0; axis < count; axis++)
        sliding->grid.axes[axis] = lt_place_windows(
            given->shape.dims[first + axis], window->dims[window->rank > 1 ? axis : 0], session->windows.overlap);
    const lt_shape *declared = &session->bindings[main].declared.shape;
    sliding->takes_turns = declared->rank == count + 2 && given->shape.rank == count + 2 && declared->dims[0] == 1 &&
                           given->shape.dims[0] > 1;
    sliding->turns = (lt_indices){0, sliding->takes_turns ? given->shape.dims[0] : 1};
    sliding->grid.band_axis = choose_band_axis(session, &sliding->grid, main);
    return LT_OK;
}

/* An input slides if it has the main one's spatial sizes. `given` becomes that of one window, without the padding. */
static void fit_input(const lt_sliding_run *sliding, int index, lt_given *given, lt_port_processing *processing) {
    const lt_window_grid *grid = &sliding->grid;
    lt_window_input *input = &sliding->inputs[index];
    int first = first_spatial_axis(sliding->session, index, grid->rank);
    *input = (lt_window_input){first >= 0, lt_stored_shape(given), .batch_axis = -1,
                               .element_bytes = lt_dtype_bytes(given->dtype)};
    for (int axis = 0; input->slides && axis < grid->rank; axis++)
        input->slides = given->shape.dims[first + axis] == grid->axes[axis].hi - grid->axes[axis].lo;
    for (int axis = 0; input->slides && axis < grid->rank; axis++) {
        input->axes[axis] = given->column_major ? given->shape.rank - 1 - first - axis : first + axis;
        given->shape.dims[first + axis] = lt_min(given->shape.dims[first + axis], grid->axes[axis].window);
        given->in_memory = true;
        given->on_device = false;
        processing->window.dims[processing->window.rank++] = grid->axes[axis].window;
    }
    if (input->slides && sliding->takes_turns && given->shape.rank == grid->rank + 2 &&
        given->shape.dims[0] == sliding->turns.hi) {
        input->batch_axis = given->column_major ? given->shape.rank - 1 : 0;
        given->shape.dims[0] = 1;
    }
}

lt_region lt_input_box(const lt_sliding_run *sliding, const lt_window_input *input, const lt_indices *positions) {
    lt_region box = lt_region_whole(&input->stored);
    if (input->batch_axis >= 0)
        box.lo[input->batch_axis] = sliding->turn, box.hi[input->batch_axis] = sliding->turn + 1;
    for (int i = 0; i < sliding->grid.rank; i++) {
        int axis = input->axes[i];
        box.lo[axis] = lt_clamp(positions[i].lo - sliding->grid.axes[i].pad, 0, input->stored.dims[axis]);
        box.hi[axis] = lt_clamp(positions[i].hi - sliding->grid.axes[i].pad, 0, input->stored.dims[axis]);
    }
    return box;
}

/* ---- Outputs ---- */

/* Every window has to begin and end between two of the output's positions. */
static bool scales_evenly(const lt_grid_axis *axis, int64_t size) {
    if (size >= axis->window)
        return size % axis->window == 0;
    int64_t factor = size > 0 && axis->window % size == 0 ? axis->window / size : 0;
    return factor && (axis->count == 1 || axis->step % factor == 0) && axis->lo % factor == 0 && axis->hi % factor == 0;
}

static lt_status check_output(const lt_sliding_run *sliding, const lt_node *y, lt_axis_roles roles, lt_error *error) {
    const lt_window_grid *grid = &sliding->grid;
    if (lt_spatial_count(roles) != grid->rank || lt_shape_elements(&y->shape) == 0)
        return lt_fail(error, LT_ERROR_DATA, "it has the shape %s, and not the windows' spatial axes",
                       lt_shape_text(&y->shape).text);
    if (y->dtype != LT_F32 && y->dtype != LT_F16)
        return lt_fail(error, LT_ERROR_DATA, "windows are averaged in float32, and it is %s", lt_dtype_text(y->dtype));
    for (int i = 0; i < grid->rank; i++) {
        int64_t size = y->shape.dims[lt_spatial_axis(roles, i)];
        if (!scales_evenly(&grid->axes[i], size))
            return lt_fail(error, LT_ERROR_DATA,
                           "a window of %" PRId64 " gives %" PRId64 " positions, and not every window would begin at "
                           "one; the factor must be whole, and divide the input's size and the windows' step",
                           grid->axes[i].window, size);
    }
    return LT_OK;
}

/* Sets the type and the shape that the caller gets, as lt_processed_output would for one run. */
static void describe_result(lt_window_output *output, const lt_node *y, lt_axis_roles roles, lt_tensor_layout layout) {
    int channels = output->argmax ? LT_NO_CHANNELS : lt_roles_in_layout(roles, y->shape.rank, layout).channels;
    lt_shape *shape = &output->shape;
    output->dtype = output->argmax ? lt_label_type(output->channels) : y->dtype;
    output->channel_axis = channels;
    for (int axis = 0; axis < y->shape.rank; axis++) {
        if (shape->rank == channels)
            shape->dims[shape->rank++] = output->channels;
        int i = axis - lt_spatial_axis(roles, 0);
        const lt_grid_axis *along = lt_is_spatial(roles, axis) ? &output->grid->axes[i] : NULL;
        output->first_axis = i == 0 ? shape->rank : output->first_axis;
        if (axis != roles.channels)
            shape->dims[shape->rank++] = along ? lt_scaled(output, i, along->hi - along->lo) : y->shape.dims[axis];
    }
    if (shape->rank == channels)
        shape->dims[shape->rank++] = output->channels;
}

/* One axis of the Gaussian. An output of another size takes the weight of the nearest position of the input. */
static lt_node *bell(lt_graph *graph, int64_t window, int64_t size) {
    lt_node *position = lt_affine(graph, lt_iota(graph, size), 2 * (double)window, (double)window);
    position = lt_cast(graph, lt_by_number(graph, LT_FN_DIV, position, 2 * (double)size), LT_F32);
    lt_node *offset = lt_by_number(graph, LT_FN_SUB, position, (double)(window - 1) / 2);
    double deviation = DEVIATION * (double)window;
    return lt_unary(graph, LT_FN_EXP, lt_affine(graph, lt_power(graph, offset, 2), -0.5 / (deviation * deviation), 0));
}

static lt_node *weighted(lt_graph *graph, const lt_window_output *output, lt_node *y, lt_axis_roles roles) {
    int rank = output->grid->rank + 2;
    lt_shape shape = {rank, {output->samples}};
    lt_node *weights = lt_scalar(graph, LT_F32, 1);
    for (int i = 0; i < rank - 2; i++) {
        lt_node *along = bell(graph, output->grid->axes[i].window, shape.dims[i + 1] = output->window[i]);
        weights = lt_binary(graph, LT_FN_MUL, weights, lt_laid_along(graph, along, i + 1, rank));
    }
    weights = lt_by_number(graph, LT_FN_MAX, weights, LEAST_WEIGHT);
    shape.dims[rank - 1] = output->channels;
    if (roles.channels != LT_NO_CHANNELS)
        y = lt_move_axis(graph, y, roles.channels, y->shape.rank - 1);
    y = lt_binary(graph, LT_FN_MUL, lt_cast(graph, lt_reshape(graph, y, &shape), LT_F32), weights);
    shape.dims[rank - 1] = 1;
    return output->argmax ? y : lt_concat(graph, (lt_node *[]){y, lt_broadcast(graph, weights, &shape)}, 2, rank - 1);
}

static lt_status fit_output(lt_sliding_run *sliding, lt_graph *graph, lt_output *port, lt_axis_roles roles,
                            lt_error *error) {
    const lt_session *session = sliding->session;
    const lt_port_processing *asked = lt_processing_at(&session->processing, port->port.slot);
    lt_window_output *output = &sliding->outputs[port->port.slot - session->input_count];
    lt_node *y = port->node;
    LT_TRY(check_output(sliding, y, roles, error));
    *output = (lt_window_output){.wanted = true, .argmax = asked->argmax, .grid = &sliding->grid};
    output->channels = roles.channels == LT_NO_CHANNELS ? 1 : y->shape.dims[roles.channels];
    if (output->argmax && output->channels < 2)
        return lt_fail(error, LT_ERROR_DATA, "argmax needs two or more channels");
    output->samples = lt_shape_elements(&y->shape) / output->channels;
    for (int i = 0; i < sliding->grid.rank; i++)
        output->samples /= output->window[i] = y->shape.dims[lt_spatial_axis(roles, i)];
    describe_result(output, y, roles, asked->layout);
    if (sliding->takes_turns && (output->first_axis == 0 || output->channel_axis == 0 || output->shape.dims[0] != 1))
        return lt_fail(error, LT_ERROR_DATA, "it has no batch axis, so the input can have only one sample");
    output->shape.dims[0] *= sliding->turns.hi;
    if (!lt_shape_valid(&output->shape))
        return lt_fail(error, LT_ERROR_DATA, "it would have more than 2^44 elements");
    graph->layer = y->layer;
    graph->precision = LT_F32;
    port->node = weighted(graph, output, y, roles);
    return lt_graph_status(graph, error);
}

/* Narrows the grid to the windows that the outputs' boxes touch. */
static void want_boxes(lt_sliding_run *sliding) {
    for (int i = 0; i < sliding->grid.rank; i++) {
        lt_grid_axis *axis = &sliding->grid.axes[i];
        lt_indices hull = {axis->hi, axis->lo};
        for (int index = 0; index < sliding->session->output_count; index++) {
            const lt_window_output *output = &sliding->outputs[index];
            if (!output->wanted || lt_region_empty(&output->box))
                continue;
            int64_t from = output->window[i], to = axis->window, common = lt_gcd(from, to);
            hull.lo =
                lt_min(hull.lo, axis->pad + output->box.lo[output->first_axis + i] * (to / common) / (from / common));
            hull.hi = lt_max(hull.hi, axis->pad + lt_ceil_div(output->box.hi[output->first_axis + i] * (to / common),
                                                              from / common));
        }
        axis->lo = hull.lo;
        axis->hi = lt_max(hull.hi, hull.lo);
    }
}

static void want_samples(lt_sliding_run *sliding) {
    lt_indices hull = {sliding->turns.hi, 0};
    for (const lt_window_output *output = sliding->outputs; output < sliding->outputs + sliding->session->output_count;
         output++)
        if (output->wanted)
            hull = (lt_indices){lt_min(hull.lo, output->box.lo[0]), lt_max(hull.hi, output->box.hi[0])};
    sliding->turns = (lt_indices){hull.lo, lt_max(hull.hi, hull.lo)};
}

static lt_status fit_outputs(lt_sliding_run *sliding, lt_graph *graph, const lt_axis_roles *roles, lt_error *error) {
    const lt_session *session = sliding->session;
    for (int i = 0; i < graph->output_count; i++) {
        lt_output port = graph->outputs[i];
        int slot = port.port.slot, index = slot - session->input_count;
        const lt_binding *binding = &session->bindings[slot];
        lt_window_output *output = &sliding->outputs[index];
        if (!lt_output_is_wanted(session, slot))
            continue;
        if (fit_output(sliding, graph, &port, roles[index], error) != LT_OK)
            return lt_error_context(error, "%.400s: output '%.200s' cannot be put together from windows",
                                    lt_session_model_path(session), binding->declared.name);
        LT_TRY(lt_output_box(session, slot, &output->shape, &output->box, error));
        sliding->results[sliding->result_count] =
            (lt_phase_result){slot, output->dtype, lt_region_extent(&output->box), false};
        graph->outputs[sliding->result_count++] = port;
        session->bindings[slot].labels = output->argmax;
        if (lt_is_encoded(binding) && !output->argmax && binding->encoder.byte_scale != 0) {
            output->byte_scale = binding->encoder.byte_scale;
            output->dtype = LT_U8;
        }
    }
    graph->output_count = sliding->result_count;
    want_boxes(sliding);
    if (sliding->takes_turns)
        want_samples(sliding);
    return LT_OK;
}

lt_status lt_lower_window(lt_sliding_run *sliding, lt_phases **phases, lt_phase *phase, lt_error *error) {
    lt_session *session = sliding->session;
    lt_zone *zone = &sliding->zone;
    lt_processing processing = session->processing;
    lt_given *given = lt_zone_copy(zone, session->given, (size_t)session->input_count * sizeof *given);
    processing.ports =
        lt_zone_copy(zone, processing.ports, (size_t)lt_binding_count(session) * sizeof *processing.ports);
    processing.unprocessed_roles = LT_NEW(zone, lt_axis_roles, session->output_count);
    sliding->inputs = LT_NEW(zone, lt_window_input, session->input_count);
    sliding->outputs = LT_NEW(zone, lt_window_output, session->output_count);
    sliding->results = LT_NEW(zone, lt_phase_result, session->output_count);
    sliding->slots = LT_NEW(zone, lt_storage, lt_binding_count(session) + 1);
    if (!given || !processing.ports || !processing.unprocessed_roles || !sliding->inputs || !sliding->outputs ||
        !sliding->results || !sliding->slots)
        return lt_out_of_memory(error);
    LT_TRY(place_grid(sliding, error));
    for (int i = 0; i < session->input_count; i++)
        fit_input(sliding, i, &given[i], &processing.ports[i]);
    if (lt_phases_start(&processing, given, session->options.eval, &session->work, phases, error) != LT_OK ||
        lt_phases_next(*phases, phase, error) != LT_OK)
        return error->status == LT_ERROR_DATA ? lt_error_context(error, "for one window") : error->status;
    if (!phase->last)
        return lt_fail(error, LT_ERROR_DATA,
                       "%.400s: windows need a model whose sizes and branches do not depend on the data",
                       lt_session_model_path(session));
    LT_TRY(fit_outputs(sliding, phase->graph, processing.unprocessed_roles, error));
    phase->results = sliding->results;
    phase->result_count = sliding->result_count;
    return LT_OK;
}

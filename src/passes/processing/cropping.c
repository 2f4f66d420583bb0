/* How an output's size follows an input's is measured: the model is probed again with each padded axis made longer.
 * That covers strides, enlargements, unpadded convolutions and exchanged axes alike. A model that has its sizes built
 * in cannot be measured, and its outputs have to be whole multiples or fractions of the input. */
#include "passes/processing/cropping.h"

#include <math.h>

#include "ops/copy/arrange.h"
#include "passes/lowering/probe.h"
#include "passes/processing/axis_survey.h"

/* One step makes an axis longer by this many times the padding's multiple, which keeps it divisible by the usual
 * strides. */
#define STEP_FACTOR 192

#define NO_SOURCE (-1)
#define SEVERAL_SOURCES (-2)

/* How one output's sizes follow those of the padded input. */
typedef struct lt_growth {
    lt_shape shape;            /* for the padded input; its rank is -1 unless every probe reached the output */
    int source[LT_MAX_RANK];   /* for each axis, the number of the padded spatial axis that it grows with */
    int64_t gain[LT_MAX_RANK]; /* for each axis, how much it grows when its source grows by one step */
} growth;

static int64_t step_of(const lt_processor *processor) {
    return STEP_FACTOR * (int64_t)lt_processing_at(processor->processing, processor->padding.input)->pad_to;
}

/* ---- Measuring ---- */

/* Lists the shapes of the model's inputs, with spatial axis number `longer` of the padded ones made one step longer.
 * NO_SOURCE leaves them as they are. */
static void list_shapes(const lt_processor *processor, int longer, lt_shape *shapes) {
    const lt_model *model = processor->lowering->model;
    for (int i = 0; i < model->input_count; i++) {
        shapes[i] = processor->lowering->inputs[i]->shape;
        lt_axis_roles roles = lt_model_roles(processor->processing, i, shapes[i].rank);
        if (longer != NO_SOURCE && processor->processing->ports[i].pad_to && longer < lt_spatial_count(roles))
            shapes[i].dims[lt_spatial_axis(roles, longer)] += step_of(processor);
    }
}

static void record(growth *output, int longer, const lt_node *y) {
    if (longer == NO_SOURCE && y)
        output->shape = y->shape;
    if (!y || y->shape.rank != output->shape.rank)
        output->shape.rank = -1;
    for (int axis = 0; axis < output->shape.rank; axis++) {
        if (longer == NO_SOURCE) {
            output->source[axis] = NO_SOURCE;
        } else if (y->shape.dims[axis] != output->shape.dims[axis]) {
            output->source[axis] = output->source[axis] == NO_SOURCE ? longer : SEVERAL_SOURCES;
            output->gain[axis] = y->shape.dims[axis] - output->shape.dims[axis];
        }
    }
}

static bool pads_anything(const lt_padding *padding) {
    for (int i = 0; i < padding->count; i++)
        if (padding->given[i] != padding->padded[i])
            return true;
    return false;
}

void lt_measure_growth(lt_processor *processor) {
    lt_lowering *lowering = processor->lowering;
    const lt_model *model = lowering->model;
    lt_padding *padding = &processor->padding;
    if (!pads_anything(padding))
        return;
    lt_shape *shapes = lt_lowering_array(lowering, &lowering->zone, model->input_count, sizeof *shapes);
    padding->growth = lt_lowering_array(lowering, &lowering->zone, model->output_count, sizeof(growth));
    for (int longer = NO_SOURCE; longer < padding->count && lt_lowering_ok(lowering); longer++) {
        lt_lowering *probe;
        list_shapes(processor, longer, shapes);
        lt_probe_model(model, shapes, lowering->zone.heap, &probe, &lowering->graph.error);
        for (int i = 0; i < model->output_count; i++)
            record(&padding->growth[i], longer, lt_probed_tensor(probe, model->input_count + i));
        lt_lowering_free(probe);
    }
}

/* ---- Cropping ---- */

/* An output's axis gains `up` elements for every `down` elements of the input's. */
typedef struct ratio {
    int64_t up, down;
} ratio;

static double times(int64_t size, ratio factor) {
    return (double)size * (double)factor.up / (double)factor.down;
}

/* An axis whose size is in proportion to the input's keeps every element that covers some of the given input. An axis
 * that is longer or shorter than that by a margin, as after unpadded convolutions, keeps that margin. */
static int64_t cropped_size(const lt_padding *padding, int source, ratio factor, int64_t size) {
    int64_t given = padding->given[source], padded = padding->padded[source];
    if ((double)size == ceil(times(padded, factor)))
        return (int64_t)ceil(times(given, factor));
    return (int64_t)fmax((double)size - floor(times(padded - given, factor)), 0);
}

static bool is_fixed(const lt_processor *processor, int source) {
    int input = processor->padding.input;
    const lt_shape *declared = &processor->lowering->model->inputs[input].shape;
    return declared->rank >= 0 &&
           declared->dims[lt_spatial_axis(lt_model_roles(processor->processing, input, declared->rank), source)] >= 0;
}

/* Whether the probes show how to crop an output. That it does not grow with an axis of fixed size proves nothing, since
 * the model may resize to a constant. */
static bool is_measured(const lt_processor *processor, const growth *output, const lt_node *y) {
    unsigned followed = 0;
    for (int axis = 0; axis < output->shape.rank; axis++)
        followed |= output->source[axis] == SEVERAL_SOURCES ? ~0U
                    : output->source[axis] == NO_SOURCE     ? 0
                                                            : 1U << output->source[axis];
    for (int source = 0; source < processor->padding.count; source++)
        if (!(followed >> source & 1) && is_fixed(processor, source))
            return false;
    return output->shape.rank == y->shape.rank;
}

/* The cropped shape, by the probes' measurements. Two kinds of axis stay whole: a list of all positions, which grows
 * with several axes or lies along the channels; and a count that depends on the data, which differs from the
 * probe's. */
static lt_shape measured_shape(const lt_processor *processor, const growth *output, lt_shape shape,
                               lt_axis_roles roles) {
    for (int axis = 0; axis < shape.rank; axis++) {
        bool spatial = roles.certainty == LT_AXES_UNKNOWN || lt_is_spatial(roles, axis);
        if (spatial && output->source[axis] >= 0 && output->gain[axis] > 0 &&
            shape.dims[axis] == output->shape.dims[axis])
            shape.dims[axis] = cropped_size(&processor->padding, output->source[axis],
                                            (ratio){output->gain[axis], step_of(processor)}, shape.dims[axis]);
    }
    return shape;
}

/* The ratio by which a network has resized an axis, if that is a whole factor either way or an enlargement by a
 * multiple of one half. Otherwise zeros. */
static ratio resizing(int64_t from, int64_t to) {
    if (from == 0 || to == 0)
        return (ratio){0};
    if (from % to == 0)
        return (ratio){1, from / to};
    return to > from && 2 * to % from == 0 ? (ratio){2 * to / from, 2} : (ratio){0};
}

/* Crops an output that could not be measured. A list, such as of boxes, has as many axes as a map, so an output without
 * channels counts as a map only if it is resized alike along all axes. */
static lt_node *cropped_in_proportion(lt_processor *processor, lt_node *y, int index, lt_axis_roles roles) {
    const lt_padding *padding = &processor->padding;
    if (roles.certainty == LT_AXES_UNKNOWN)
        return lt_refuse_unknown_roles(processor->lowering, processor->lowering->model->input_count + index,
                                       "cropping");
    if (lt_spatial_count(roles) != padding->count)
        return y;
    lt_shape shape = y->shape;
    ratio first = resizing(padding->padded[0], shape.dims[lt_spatial_axis(roles, 0)]);
    for (int source = 0; source < padding->count; source++) {
        int64_t *size = &shape.dims[lt_spatial_axis(roles, source)];
        ratio factor = resizing(padding->padded[source], *size);
        if (!lt_is_image(roles) && (!factor.up || factor.up != first.up || factor.down != first.down))
            return y;
        if (factor.up)
            *size = cropped_size(padding, source, factor, *size);
        else if (padding->given[source] != padding->padded[source])
            return lt_graph_fail(&processor->lowering->graph, LT_ERROR_DATA,
                                 "output '%.200s' (%s) cannot be cropped after padding: the model has its size built "
                                 "in, and that is no whole multiple or fraction of the input's; pad the input yourself",
                                 processor->lowering->model->outputs[index].name, lt_shape_text(&y->shape).text);
    }
    return lt_fit(&processor->lowering->graph, y, &shape);
}

lt_node *lt_cropped(lt_processor *processor, lt_node *y, int index, lt_axis_roles roles) {
    if (!processor->padding.growth)
        return y;
    const growth *output = &processor->padding.growth[index];
    if (!is_measured(processor, output, y))
        return cropped_in_proportion(processor, y, index, roles);
    lt_shape shape = measured_shape(processor, output, y->shape, roles);
    return lt_fit(&processor->lowering->graph, y, &shape);
}

/* Builds the nodes that process inputs and outputs. They are ordinary ones, so they fuse and stream. */
#include <inttypes.h>

#include "formats/onnx/driver.h"
#include "ops/arrange.h"
#include "ops/check.h"
#include "ops/map.h"
#include "ops/reduce.h"

/* ---- Inputs ---- */

static lt_node *by_channel(lt_graph *graph, lt_function function, lt_node *x, lt_channel_values list, int channels) {
    if (!x || list.count == 0)
        return x;
    if (list.count == 1)
        return lt_by_number(graph, function, x, list.values[0]);
    lt_node *values = lt_graph_literal(graph, LT_F64, &(lt_shape){1, {list.count}}, list.values);
    return lt_binary(graph, function, x,
                     lt_laid_along(graph, lt_cast(graph, values, x->dtype), channels, x->shape.rank));
}

/* It holds the given values before a large mean is taken off them, and never has 16 bits, which raw intensities
 * overflow. */
static lt_dtype normalising_type(lt_dtype given, lt_dtype declared) {
    bool fits_float32 = given == LT_F32 || lt_dtype_bytes(given) < lt_dtype_bytes(LT_F32);
    return fits_float32 && declared != LT_F64 ? LT_F32 : LT_F64;
}

static lt_node *normalised(lt_lowering *lowering, lt_node *x, int index, int channels, const char *origin) {
    lt_graph *graph = &lowering->whole;
    const lt_declared *declared = &lowering->model->inputs[index];
    const lt_processing *processing = lt_processing_at(lowering->model, index);
    const struct {
        const char *name;
        lt_function function;
        lt_channel_values list;
    } steps[] = {{"scale", LT_FN_MUL, processing->scale},
                 {"mean", LT_FN_SUB, processing->mean},
                 {"std", LT_FN_DIV, processing->std}};
    int64_t count = x && channels != LT_NO_CHANNELS ? x->shape.dims[channels] : 1;
    for (int i = 0; x && i < LT_COUNT(steps); i++) {
        if (steps[i].list.count > 1 && steps[i].list.count != count)
            return lt_graph_fail(
                graph, LT_ERROR_DATA, "%s: input '%.200s' has %" PRId64 " channel%s, but its %s has %" PRId64 " values",
                origin, declared->name, count, count == 1 ? "" : "s", steps[i].name, steps[i].list.count);
        if (steps[i].list.count)
            x = lt_cast(graph, x, normalising_type(x->dtype, declared->dtype));
        x = by_channel(graph, steps[i].function, x, steps[i].list, channels);
    }
    return lt_checked_cast(graph, x, declared->dtype, index);
}

static lt_node *padded(lt_lowering *lowering, lt_node *x, int index, lt_axis_roles roles) {
    const lt_onnx *model = lowering->model;
    const lt_shape *declared = &model->inputs[index].shape;
    int multiple = lt_processing_at(model, index)->pad_to;
    if (!x || !multiple)
        return x;
    lt_shape shape = x->shape;
    lt_padding padding = {.input = index, .count = roles.spatial_count};
    for (int i = 0; i < roles.spatial_count; i++) {
        int axis = roles.first_spatial + i;
        bool fixed = declared->rank >= 0 && declared->dims[axis] >= 0;
        padding.given[i] = shape.dims[axis];
        shape.dims[axis] = fixed ? declared->dims[axis] : lt_ceil_div(shape.dims[axis], multiple) * multiple;
        padding.padded[i] = shape.dims[axis];
    }
    if (!lowering->padding.count || index == lt_main_input(model))
        lowering->padding = padding;
    return lt_fit(&lowering->whole, x, &shape);
}

lt_node *lt_processed_input(lt_lowering *lowering, lt_node *x, int index, const char *origin) {
    if (!x)
        return NULL;
    lt_axis_roles roles = lt_model_roles(lowering->model, index, x->shape.rank);
    int given_channels = lt_caller_roles(lowering->model, index, x->shape.rank).channels;
    if (given_channels != roles.channels)
        x = lt_move_axis(&lowering->whole, x, given_channels, roles.channels);
    return padded(lowering, normalised(lowering, x, index, roles.channels, origin), index, roles);
}

/* ---- Outputs ---- */

typedef struct ratio {
    int64_t up, down;
} ratio;

/* By which a network has resized an axis: a whole factor either way, or an enlargement by halves. Else zeros. */
static ratio resizing(int64_t from, int64_t to) {
    if (from == 0 || to == 0)
        return (ratio){0};
    if (from % to == 0)
        return (ratio){1, from / to};
    return to > from && 2 * to % from == 0 ? (ratio){2 * to / from, 2} : (ratio){0};
}

/* An output's axis that is fixed while the input's is dynamic, as after adaptive pooling, does not follow it. */
static bool is_detached(const lt_lowering *lowering, const lt_shape *declared, int axis, int spatial) {
    const lt_onnx *model = lowering->model;
    const lt_shape *input = &model->inputs[lowering->padding.input].shape;
    if (axis >= declared->rank || declared->dims[axis] < 0)
        return false;
    int first = lt_model_roles(model, lowering->padding.input, input->rank).first_spatial;
    return input->rank < 0 || input->dims[first + spatial] < 0;
}

/* Keeps every element that covers some of the input. A list, such as of boxes, has as many axes as a map, which is why
 * a map must be resized alike along all of them. */
static lt_node *cropped(lt_lowering *lowering, lt_node *y, int index, lt_axis_roles roles) {
    const lt_padding *padding = &lowering->padding;
    if (roles.spatial_count != padding->count)
        return y;
    lt_shape shape = y->shape;
    ratio first = {0};
    for (int i = 0; i < padding->count; i++) {
        int axis = roles.first_spatial + i;
        bool detached = is_detached(lowering, &lowering->model->outputs[index].shape, axis, i);
        ratio factor = detached ? (ratio){0} : resizing(padding->padded[i], shape.dims[axis]);
        first = i == 0 ? factor : first;
        if (!lt_is_image(roles) && (!factor.up || factor.up != first.up || factor.down != first.down))
            return y;
        if (factor.up)
            shape.dims[axis] = lt_ceil_div(padding->given[i] * factor.up, factor.down);
        else if (!detached && padding->given[i] != padding->padded[i])
            lowering->warning = "an output is no whole multiple or fraction of the padded input, so it is not cropped";
    }
    return lt_fit(&lowering->whole, y, &shape);
}

lt_dtype lt_label_type(int64_t classes) {
    return classes <= UINT8_MAX + 1 ? LT_U8 : classes <= UINT16_MAX + 1 ? LT_U16 : LT_I64;
}

static lt_node *labels(lt_lowering *lowering, lt_node *y, int index, int channels) {
    lt_graph *graph = &lowering->whole;
    if (channels == LT_NO_CHANNELS || y->shape.dims[channels] < 2)
        return lt_graph_fail(graph, LT_ERROR_DATA, "argmax needs two or more channels, and output '%.200s' (%s) has %s",
                             lowering->model->outputs[index].name, lt_shape_text(&y->shape).text,
                             channels == LT_NO_CHANNELS ? "no axis for them" : "fewer");
    lt_node *best = lt_reduce(graph, LT_REDUCE_ARGMAX, y, 1U << channels);
    return lt_drop_axes(graph, lt_cast(graph, best, lt_label_type(y->shape.dims[channels])), 1U << channels);
}

lt_node *lt_processed_output(lt_lowering *lowering, lt_node *y, int index) {
    const lt_onnx *model = lowering->model;
    if (!y || !model->processing)
        return y;
    int slot = model->graph.input_count + index;
    lt_axis_roles roles = lt_model_roles(model, slot, y->shape.rank);
    int wanted_channels = lt_caller_roles(model, slot, y->shape.rank).channels;
    y = cropped(lowering, y, index, roles);
    if (y && model->processing[slot].argmax)
        return labels(lowering, y, index, roles.channels);
    return wanted_channels == roles.channels ? y : lt_move_axis(&lowering->whole, y, roles.channels, wanted_channels);
}

#include "passes/processing/nodes.h"

#include <inttypes.h>

#include "ops/copy/arrange.h"
#include "ops/elementwise/check.h"
#include "ops/elementwise/map.h"
#include "ops/reduce/reduce.h"
#include "passes/processing/axis_survey.h"
#include "passes/processing/cropping.h"
#include "passes/processing/framing.h"

/* If any layout suits the model, the layout that is set for its main input says where the caller has the channels. */
bool lt_require_roles(lt_processor *processor, int slot, lt_axis_roles roles) {
    const lt_model *model = processor->lowering->model;
    const lt_port_processing *asked = lt_processing_at(processor->processing, slot);
    bool assumed = roles.certainty == LT_AXES_ASSUMED;
    if (roles.certainty == LT_AXES_KNOWN ||
        (assumed && lt_processing_at(processor->processing, lt_main_input(model))->layout))
        return true;
    bool per_channel = asked->scale.count > 1 || asked->mean.count > 1 || asked->std.count > 1;
    const char *purpose = asked->argmax               ? "argmax"
                          : per_channel               ? "a value for each channel"
                          : asked->pad_to             ? "padding"
                          : lt_is_framed(asked)       ? "resizing or cropping"
                          : asked->layout && !assumed ? "a layout or an image"
                                                      : NULL;
    if (purpose)
        lt_refuse_unknown_roles(processor->lowering, slot, purpose);
    return !purpose;
}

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

static lt_node *normalised(lt_processor *processor, lt_node *x, int index, int channels, const char *origin) {
    lt_graph *graph = &processor->lowering->graph;
    const lt_declared *declared = &processor->lowering->model->inputs[index];
    const lt_port_processing *asked = lt_processing_at(processor->processing, index);
    const struct {
        const char *name;
        lt_function function;
        lt_channel_values list;
    } steps[] = {{"scale", LT_FN_MUL, asked->scale}, {"mean", LT_FN_SUB, asked->mean}, {"std", LT_FN_DIV, asked->std}};
    int64_t count = x && channels != LT_NO_CHANNELS ? x->shape.dims[channels] : 1;
    for (int i = 0; x && i < LT_COUNT(steps); i++) {
        if (steps[i].list.count > 1 && steps[i].list.count != count)
            return lt_graph_fail(
                graph, LT_ERROR_DATA, "%s: input '%.200s' has %" PRId64 " channel%s, but its %s has %" PRId64 " values",
                origin, declared->name, count, count == 1 ? "" : "s", steps[i].name, steps[i].list.count);
        if (steps[i].list.count)
            x = lt_cast(graph, x, lt_normalising_type(x->dtype, declared->dtype));
        x = by_channel(graph, steps[i].function, x, steps[i].list, channels);
    }
    return lt_checked_cast(graph, x, declared->dtype, index);
}

static lt_node *centred(const lt_processor *processor, lt_node *x, int index, lt_axis_roles roles) {
    const lt_shape *window = &lt_processing_at(processor->processing, index)->window;
    for (int i = 0; x && i < window->rank; i++) {
        int axis = lt_spatial_axis(roles, i);
        lt_slice_axis along = {window->dims[i], (x->shape.dims[axis] - window->dims[i]) / 2, 1};
        x = lt_slice_along(&processor->lowering->graph, x, axis, along);
    }
    return x;
}

static lt_node *padded(lt_processor *processor, lt_node *x, int index, lt_axis_roles roles) {
    const lt_model *model = processor->lowering->model;
    const lt_shape *declared = &model->inputs[index].shape;
    int multiple = lt_processing_at(processor->processing, index)->pad_to;
    if (!x || !multiple)
        return x;
    lt_shape shape = x->shape;
    lt_padding padding = {.input = index, .count = lt_spatial_count(roles)};
    for (int i = 0; i < padding.count; i++) {
        int axis = lt_spatial_axis(roles, i);
        bool fixed = declared->rank >= 0 && declared->dims[axis] >= 0;
        padding.given[i] = shape.dims[axis];
        shape.dims[axis] = fixed ? declared->dims[axis] : lt_ceil_div(shape.dims[axis], multiple) * multiple;
        padding.padded[i] = shape.dims[axis];
    }
    if (!processor->padding.count || index == lt_main_input(model))
        processor->padding = padding;
    return lt_fit(&processor->lowering->graph, x, &shape);
}

lt_node *lt_processed_input(lt_processor *processor, lt_node *x, int index, const char *origin) {
    if (!x)
        return NULL;
    int rank = x->shape.rank;
    lt_axis_roles roles = lt_model_roles(processor->processing, index, rank);
    int given_channels = lt_caller_roles(processor->processing, index, rank).channels;
    if (given_channels != roles.channels)
        x = lt_move_axis(&processor->lowering->graph, x, given_channels, roles.channels);
    x = lt_framed(processor, x, index, roles);
    x = normalised(processor, x, index, lt_class_axis(roles, rank), origin);
    return padded(processor, centred(processor, x, index, roles), index, roles);
}

/* ---- Outputs ---- */

lt_dtype lt_label_type(int64_t classes) {
    return classes <= UINT8_MAX + 1 ? LT_U8 : classes <= UINT16_MAX + 1 ? LT_U16 : LT_I64;
}

static lt_node *labels(lt_processor *processor, lt_node *y, int index, int channels) {
    lt_graph *graph = &processor->lowering->graph;
    if (channels == LT_NO_CHANNELS || y->shape.dims[channels] < 2)
        return lt_graph_fail(graph, LT_ERROR_DATA, "argmax needs two or more channels, and output '%.200s' (%s) has %s",
                             processor->lowering->model->outputs[index].name, lt_shape_text(&y->shape).text,
                             channels == LT_NO_CHANNELS ? "no axis for them" : "fewer");
    lt_node *best = lt_reduce(graph, LT_REDUCE_ARGMAX, y, 1U << channels);
    return lt_drop_axes(graph, lt_cast(graph, best, lt_label_type(y->shape.dims[channels])), 1U << channels);
}

/* The number of classes, if `y` is the result of an ArgMax or an ArgMin in the model, perhaps rearranged; else 0. */
static int64_t own_classes(const lt_node *y) {
    while (y->op == &lt_op_reshape || y->op == &lt_op_transpose || lt_map_function(y) == LT_FN_CAST)
        y = y->inputs[0];
    const lt_reduce_attrs *reduce = y->op == &lt_op_reduce ? y->attrs : NULL;
    if (!reduce || (reduce->reduction != LT_REDUCE_ARGMAX && reduce->reduction != LT_REDUCE_ARGMIN))
        return 0;
    return y->inputs[0]->shape.dims[__builtin_ctz(reduce->axes)];
}

bool lt_holds_labels(const lt_node *y) {
    if (lt_dtype_is_float(y->dtype) || y->dtype == LT_BOOL)
        return false;
    if (lt_dtype_bytes(y->dtype) >= lt_dtype_bytes(LT_I32))
        return true;
    while (y->op == &lt_op_slice || y->op == &lt_op_type_check || y->op == &lt_op_reshape ||
           (lt_map_function(y) == LT_FN_CAST && !lt_dtype_is_float(y->inputs[0]->dtype)))
        y = y->inputs[0];
    return own_classes(y) > 0;
}

lt_node *lt_processed_output(lt_processor *processor, lt_node *y, int index) {
    const lt_model *model = processor->lowering->model;
    if (!y || !processor->processing->ports)
        return y;
    int slot = model->input_count + index, rank = y->shape.rank;
    const lt_port_processing *asked = &processor->processing->ports[slot];
    lt_axis_roles roles = lt_output_roles(processor, y, index);
    if (!lt_require_roles(processor, slot, roles))
        return NULL;
    if (asked->narrow_labels && (y->dtype == LT_I64 || y->dtype == LT_I32) && own_classes(y))
        y = lt_checked_cast(&processor->lowering->graph, y, lt_label_type(own_classes(y)), slot);
    y = y ? lt_cropped(processor, y, index, roles) : NULL;
    if (processor->processing->unprocessed_roles) {
        processor->processing->unprocessed_roles[index] = roles;
        return y;
    }
    if (y && asked->argmax)
        return labels(processor, y, index, lt_class_axis(roles, rank));
    int wanted_channels = lt_roles_in_layout(roles, rank, asked->layout).channels;
    return wanted_channels == roles.channels
               ? y
               : lt_move_axis(&processor->lowering->graph, y, roles.channels, wanted_channels);
}

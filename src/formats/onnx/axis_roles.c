/* Tells batch, channel and spatial axes apart. */
#include "formats/onnx/processing.h"

#define COLOURS 3
#define MOST_COLOURS 4

int lt_main_input(const lt_onnx *model) {
    int found = 0;
    for (int i = 1; i < model->graph.input_count; i++)
        if (model->inputs[i].shape.rank > model->inputs[found].shape.rank)
            found = i;
    return found;
}

const lt_declared *lt_declared_at(const lt_onnx *model, int slot) {
    int inputs = model->graph.input_count;
    return slot < inputs ? &model->inputs[slot] : &model->outputs[slot - inputs];
}

const lt_processing *lt_processing_at(const lt_onnx *model, int slot) {
    static const lt_processing none;
    return model->processing ? &model->processing[slot] : &none;
}

/* As models from TensorFlow have them: a last axis of a fixed size, after ones that are dynamic, or longer than any
 * list of colours where it is no longer. */
static bool ends_in_channels(const lt_shape *shape, int first) {
    int64_t last = shape->dims[shape->rank - 1];
    for (int axis = first; axis < shape->rank - 1; axis++)
        if (shape->dims[axis] >= 0 && (shape->dims[axis] <= MOST_COLOURS || last > MOST_COLOURS))
            return false;
    return last >= 0;
}

/* Three axes are a signal with a batch axis, unless they look like a colour image without one. */
static lt_axis_roles image_roles(const lt_shape *shape) {
    int last = shape->rank - 1;
    if (shape->rank == 3 && shape->dims[0] == COLOURS)
        return (lt_axis_roles){0, 1, 2};
    if (shape->rank == 3 && shape->dims[last] == COLOURS && ends_in_channels(shape, 0))
        return (lt_axis_roles){last, 0, 2};
    return ends_in_channels(shape, 1) ? (lt_axis_roles){last, 1, last - 1} : (lt_axis_roles){1, 2, last - 1};
}

static lt_shape declared_with_rank(const lt_declared *declared, int rank) {
    lt_shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        shape.dims[axis] = declared->shape.rank == rank ? declared->shape.dims[axis] : -1;
    return shape;
}

lt_axis_roles lt_model_roles(const lt_onnx *model, int slot, int rank) {
    if (rank < 3)
        return (lt_axis_roles){.channels = rank > 0 ? rank - 1 : LT_NO_CHANNELS};
    lt_shape own = declared_with_rank(lt_declared_at(model, slot), rank);
    const lt_shape *leading = model->graph.input_count ? &model->inputs[lt_main_input(model)].shape : &own;
    if (leading->rank < 0)
        leading = &own;
    if (rank == leading->rank)
        return image_roles(slot < model->graph.input_count ? &own : leading);
    if (rank == leading->rank - 1)
        return (lt_axis_roles){LT_NO_CHANNELS, 1, rank - 1};
    return rank > 3 ? image_roles(&own) : (lt_axis_roles){.channels = LT_NO_CHANNELS};
}

lt_axis_roles lt_caller_roles(const lt_onnx *model, int slot, int rank) {
    lt_axis_roles roles = lt_model_roles(model, slot, rank);
    lt_tensor_layout layout = lt_processing_at(model, slot)->layout;
    if (layout == LT_LAYOUT_OF_MODEL || !lt_is_image(roles))
        return roles;
    int first = rank - 1 - roles.spatial_count;
    return layout == LT_CHANNELS_LAST ? (lt_axis_roles){rank - 1, first, roles.spatial_count}
                                      : (lt_axis_roles){first, first + 1, roles.spatial_count};
}

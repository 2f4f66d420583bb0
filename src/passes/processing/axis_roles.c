#include "passes/processing/axis_roles.h"

#include "ops/copy/arrange.h"

#define COLOURS 3
#define MOST_COLOURS 4

int lt_main_input(const lt_model *model) {
    int found = 0;
    for (int i = 1; i < model->input_count; i++)
        if (model->inputs[i].shape.rank > model->inputs[found].shape.rank)
            found = i;
    return found;
}

lt_shape lt_declared_with_rank(const lt_model *model, int slot, int rank) {
    const lt_shape *declared = &lt_declared_at(model, slot)->shape;
    lt_shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        shape.dims[axis] = declared->rank == rank ? declared->dims[axis] : -1;
    return shape;
}

/* The first axis is the batch, unless it holds the channels or is the height of a colour image. */
lt_axis_roles lt_roles_around(const lt_shape *shape, int channels) {
    int rank = shape->rank;
    channels += channels < 0 ? rank : 0;
    if (channels < 0 || channels >= rank)
        return LT_UNKNOWN_ROLES;
    bool is_picture = rank == 3 && shape->dims[channels] == COLOURS;
    unsigned spatial = rank < 3              ? 0
                       : channels < rank - 1 ? lt_axis_range(channels + 1, rank)
                                             : lt_axis_range(is_picture ? 0 : 1, channels);
    return (lt_axis_roles){channels, spatial, LT_AXES_KNOWN};
}

/* ---- Shapes with one sensible reading ---- */

/* Whether the axis `channels` stands out in a shape. It does if it has a fixed size and all others but the batch are
 * dynamic. It also does if it is short enough for colours, and the others are dynamic or longer than `longer_than`. */
static bool stands_out(const lt_shape *shape, int channels, int64_t longer_than) {
    int64_t size = shape->dims[channels];
    for (int axis = 1; axis < shape->rank; axis++)
        if (axis != channels && shape->dims[axis] >= 0 && (size > MOST_COLOURS || shape->dims[axis] <= longer_than))
            return false;
    return size >= 0;
}

/* Whether the shape is a batch, an axis of some size, and then a square or a cube of another size: a channels-first
 * image. */
static bool ends_in_square(const lt_shape *shape) {
    int64_t side = shape->dims[shape->rank - 1];
    for (int axis = 2; axis < shape->rank; axis++)
        if (shape->dims[axis] != side)
            return false;
    return shape->rank > 3 && side >= 0 && side != shape->dims[1];
}

/* Three axes of which the first has size 3 are a colour image, unless they could well be three signals. */
static lt_axis_roles roles_of_three(const lt_shape *shape) {
    int64_t height = shape->dims[1], width = shape->dims[2];
    bool is_image = (height < 0 && width < 0) || ((height == 1 || height > MOST_COLOURS) && width > MOST_COLOURS);
    return is_image ? lt_roles_around(shape, 0) : LT_UNKNOWN_ROLES;
}

lt_axis_roles lt_roles_by_shape(const lt_model *model, int slot, int rank) {
    if (rank < 0)
        return LT_UNKNOWN_ROLES;
    if (rank < 3)
        return (lt_axis_roles){rank > 0 ? rank - 1 : LT_NO_CHANNELS, 0, LT_AXES_KNOWN};
    if (model->input_count && rank == model->inputs[lt_main_input(model)].shape.rank - 1)
        return (lt_axis_roles){LT_NO_CHANNELS, lt_axis_range(1, rank), LT_AXES_KNOWN};
    lt_shape shape = lt_declared_with_rank(model, slot, rank);
    if (rank == 3 && shape.dims[0] == COLOURS)
        return roles_of_three(&shape);
    if (stands_out(&shape, 1, shape.dims[1]) || ends_in_square(&shape))
        return lt_roles_around(&shape, 1);
    return stands_out(&shape, rank - 1, MOST_COLOURS) ? lt_roles_around(&shape, -1) : LT_UNKNOWN_ROLES;
}

/* ---- Layouts ---- */

lt_axis_roles lt_roles_in_layout(lt_axis_roles roles, int rank, lt_tensor_layout layout) {
    if (layout == LT_LAYOUT_OF_MODEL || !lt_is_image(roles))
        return roles;
    int from = roles.channels;
    int to = layout == LT_CHANNELS_LAST ? rank - 1 : (int)lt_min(from, lt_spatial_axis(roles, 0));
    unsigned passed = roles.spatial & lt_axis_range((int)lt_min(from, to), (int)lt_max(from, to) + 1);
    roles.spatial = (roles.spatial & ~passed) | (from < to ? passed >> 1 : passed << 1);
    roles.channels = to;
    return roles;
}

int lt_class_axis(lt_axis_roles roles, int rank) {
    bool is_row = roles.channels == LT_NO_CHANNELS && rank <= 2 && lt_spatial_count(roles) == 1;
    return is_row ? rank - 1 : roles.channels;
}

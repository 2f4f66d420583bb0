/* Which axes of a tensor hold channels and which are spatial, and what follows from a shape or a layout alone. */
#ifndef LT_PASSES_PROCESSING_AXIS_ROLES_H
#define LT_PASSES_PROCESSING_AXIS_ROLES_H

#include "graph/model.h"

typedef enum lt_certainty {
    LT_AXES_UNKNOWN,
    LT_AXES_ASSUMED, /* the model treats all axes alike and fixes none, so any layout suits it */
    LT_AXES_KNOWN
} lt_certainty;

/* An image has a channel axis and any number of spatial axes. A map, such as a mask, has only spatial axes. */
typedef struct lt_axis_roles {
    int channels;     /* the channel axis, or LT_NO_CHANNELS */
    unsigned spatial; /* bit i stands for axis i */
    lt_certainty certainty;
} lt_axis_roles;

#define LT_UNKNOWN_ROLES ((lt_axis_roles){LT_NO_CHANNELS, 0, LT_AXES_UNKNOWN})

static inline bool lt_is_image(lt_axis_roles roles) {
    return roles.channels != LT_NO_CHANNELS && roles.spatial != 0;
}

static inline bool lt_is_spatial(lt_axis_roles roles, int axis) {
    return roles.spatial >> axis & 1;
}

static inline int lt_spatial_count(lt_axis_roles roles) {
    return __builtin_popcount(roles.spatial);
}

/* The spatial axis that has `number` other spatial axes before it. That axis has to exist. */
static inline int lt_spatial_axis(lt_axis_roles roles, int number) {
    for (; number > 0; number--)
        roles.spatial &= roles.spatial - 1;
    return __builtin_ctz(roles.spatial);
}

/* The first of the inputs with the most axes, which stands for the whole model. */
int lt_main_input(const lt_model *model);

/* The declared shape of a port if it has `rank` axes, and otherwise a shape with that many dynamic sizes. */
lt_shape lt_declared_with_rank(const lt_model *model, int slot, int rank);

/* The roles that follow from the channel axis alone, which counts from the end if it is negative. */
lt_axis_roles lt_roles_around(const lt_shape *shape, int channels);

/* The roles in the one sensible reading of a port's declared shape. They are unknown if there are several readings. */
lt_axis_roles lt_roles_by_shape(const lt_model *model, int slot, int rank);

/* The roles once the channel axis has moved to where `layout` has it. */
lt_axis_roles lt_roles_in_layout(lt_axis_roles roles, int rank, lt_tensor_layout layout);

/* The axis for argmax, and for a mean or std with one value for each channel. It is the channel axis; but a row of
 * scores has such an axis even if its entries stand for positions. */
int lt_class_axis(lt_axis_roles roles, int rank);

#endif

#include "support/random_cases.h"

#include <math.h>

#include "ops/detection/detection.h"

lt_shape partly_broadcast(rng *random, lt_shape shape, int except, double chance) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (axis != except && random_chance(random, chance))
            shape.dims[axis] = 1;
    return shape;
}

lt_window window_over(int64_t size, int64_t taps, int64_t stride, int64_t dilation, int64_t pad) {
    int64_t outputs = lt_ceil_div(size + 2 * pad - (taps - 1) * dilation - 1, stride) + 1;
    return (lt_window){taps, stride, dilation, pad, pad, lt_max(outputs, 1)};
}

lt_pool_attrs random_pool(rng *random, const lt_shape *shape, lt_pooling pooling) {
    lt_pool_attrs attrs = {.pooling = pooling};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (random_chance(random, 0.4))
            continue;
        int64_t taps = random_int(random, 1, 4), stride = random_int(random, 1, 3), dilation = random_int(random, 1, 2);
        attrs.axes[axis] = window_over(shape->dims[axis], taps, stride, dilation, random_int(random, 0, 3));
        attrs.axes[axis].pad_after = random_int(random, 0, 3);
    }
    return attrs;
}

lt_resample_axis half_pixel(int64_t from, int64_t to) {
    return (lt_resample_axis){to, 2 * (double)from, (double)(from - to), 2 * (double)to, 0};
}

/* Returns an axis in one of ONNX's coordinate modes. The last mode crops, perhaps backwards and beyond the input. */
static lt_resample_axis random_axis(rng *random, int64_t from, bool crops) {
    int64_t to = random_int(random, 1, 2 * from + 1);
    lt_resample_axis axis = half_pixel(from, to);
    int64_t mode = random_int(random, 0, crops ? 4 : 2);
    if (mode == 1)
        axis = (lt_resample_axis){to, (double)from, 0, (double)to, 0};
    if (mode == 2)
        axis = (lt_resample_axis){to, (double)from - 1, 0, (double)lt_max(to - 1, 1), 0};
    if (mode > 2)
        axis = (lt_resample_axis){to, random_real(random, -1, 1), random_real(random, -2, (double)from), 1, 0};
    axis.widen = random_chance(random, 0.4) ? fmin((double)from / (double)to, 4) : 0;
    return axis;
}

lt_resample_attrs random_resample(rng *random, const lt_shape *shape) {
    lt_resample_attrs attrs = {.filter =
                                   (lt_filter)random_int(random, random_chance(random, 0.5) ? LT_LINEAR : 0, LT_CUBIC),
                               .cubic_a = random_chance(random, 0.5) ? -0.75 : -0.5,
                               .exclude_outside = random_chance(random, 0.3),
                               .extrapolates = random_chance(random, 0.3),
                               .outside = 1};
    for (int axis = 0; axis < shape->rank; axis++)
        if (random_chance(random, 0.55))
            attrs.axes[axis] = random_axis(random, shape->dims[axis], attrs.extrapolates || !attrs.exclude_outside);
    return attrs;
}

lt_slice_attrs random_slice(rng *random, const lt_shape *shape, int64_t longest) {
    lt_slice_attrs attrs = lt_slice_whole(shape);
    attrs.border = lt_shape_elements(shape) ? (lt_border)random_int(random, 0, LT_BORDER_WRAP) : LT_BORDER_FILL;
    for (int axis = 0; axis < shape->rank; axis++)
        if (random_chance(random, 0.6))
            attrs.axes[axis] =
                (lt_slice_axis){random_int(random, 1, longest), random_int(random, -6, shape->dims[axis] + 3),
                                random_chance(random, 0.5) ? 1 : random_int(random, -3, 3)};
    return attrs;
}

lt_node *random_roi_align(lt_graph *graph, rng *random, lt_node *features, bool maximum) {
    lt_roi_align_attrs attrs = {.height = random_int(random, 1, 4),
                                .width = random_int(random, 1, 4),
                                .samples = random_int(random, 0, 3),
                                .scale = (float)random_real(random, 0.2, 1),
                                .half_pixel = random_chance(random, 0.5),
                                .maximum = maximum};
    int64_t count = random_int(random, 0, 12);
    lt_node *boxes = random_literal(graph, random, LT_F32, SHAPE(count, 4), -4, 20);
    lt_node *owners = random_literal(graph, random, LT_I64, SHAPE(count), 0, (double)features->shape.dims[0] - 1);
    return lt_roi_align(graph, features, boxes, owners, &attrs);
}

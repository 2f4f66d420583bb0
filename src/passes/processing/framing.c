#include "passes/processing/framing.h"

#include "ops/compose.h"
#include "ops/copy/arrange.h"
#include "ops/elementwise/map.h"
#include "ops/window/resample.h"

/* The axis of the height for side 0, and that of the width for side 1. */
static int axis_of(lt_axis_roles roles, int side) {
    return lt_spatial_axis(roles, lt_spatial_count(roles) - 2 + side);
}

static int64_t side_of(lt_image_size size, int side) {
    return side && size.width ? size.width : size.height;
}

static int64_t resized_side(lt_image_size resize, const lt_shape *shape, lt_axis_roles roles, int side) {
    int64_t own = shape->dims[axis_of(roles, side)], other = shape->dims[axis_of(roles, !side)];
    if (!resize.height)
        return own;
    if (resize.width || own <= other || other == 0)
        return side_of(resize, side);
    double longer = (double)resize.height * (double)own / (double)other;
    return longer < LT_MAX_ELEMENTS ? (int64_t)longer : LT_MAX_ELEMENTS;
}

unsigned lt_framed_axes(const lt_processing *processing, int index, int rank) {
    if (!lt_is_framed(lt_processing_at(processing, index)))
        return 0;
    lt_axis_roles roles = lt_caller_roles(processing, index, rank);
    return lt_spatial_count(roles) < 2 ? 0 : 1U << axis_of(roles, 0) | 1U << axis_of(roles, 1);
}

lt_shape lt_framed_shape(const lt_processing *processing, int index, const lt_shape *shape) {
    if (!lt_framed_axes(processing, index, shape->rank))
        return *shape;
    const lt_port_processing *asked = lt_processing_at(processing, index);
    lt_axis_roles roles = lt_caller_roles(processing, index, shape->rank);
    lt_shape framed = *shape;
    for (int side = 0; side < 2; side++)
        framed.dims[axis_of(roles, side)] =
            asked->crop.height ? side_of(asked->crop, side) : resized_side(asked->resize, shape, roles, side);
    return framed;
}

/* Labels cannot be blended, so each takes one neighbour's value, as in a mask that torchvision resizes. */
static bool takes_labels(lt_dtype declared, lt_axis_roles roles) {
    bool takes_pixels = (declared == LT_U8 || declared == LT_U16) && lt_is_image(roles);
    return !lt_dtype_is_float(declared) && !takes_pixels;
}

static lt_node *resized(lt_graph *graph, lt_node *x, lt_image_size resize, lt_dtype declared, lt_axis_roles roles) {
    bool labels = takes_labels(declared, roles), changes = false;
    lt_resample_attrs attrs = {.filter = labels ? LT_NEAREST_FLOOR : LT_LINEAR, .exclude_outside = !labels};
    for (int side = 0; side < 2; side++) {
        int64_t size = resized_side(resize, &x->shape, roles, side);
        double from = (double)x->shape.dims[axis_of(roles, side)], to = (double)size;
        if (from != to)
            attrs.axes[axis_of(roles, side)] =
                (lt_resample_axis){size, from, labels ? 0 : (from - to) / 2, to, from / to};
        changes |= from != to;
    }
    if (!changes || labels)
        return changes ? lt_resample(graph, x, &attrs) : x;
    x = lt_resample(graph, lt_cast(graph, x, lt_normalising_type(x->dtype, declared)), &attrs);
    return lt_dtype_is_float(declared) ? x : lt_unary(graph, LT_FN_ROUND, x);
}

/* Half of an odd margin is rounded to even, as Python rounds. Padding has its odd element at the end. */
static int64_t crop_start(int64_t size, int64_t wanted) {
    int64_t margin = size - wanted;
    return margin / 2 + (margin % 4 == 3);
}

lt_node *lt_framed(lt_processor *processor, lt_node *x, int index, lt_axis_roles roles) {
    lt_graph *graph = &processor->lowering->graph;
    const lt_declared *declared = &processor->lowering->model->inputs[index];
    const lt_port_processing *asked = lt_processing_at(processor->processing, index);
    if (!x || !lt_is_framed(asked))
        return x;
    if (lt_spatial_count(roles) < 2)
        return lt_graph_fail(graph, LT_ERROR_DATA,
                             "resizing and cropping need two spatial axes, which input '%.200s' lacks", declared->name);
    x = resized(graph, x, asked->resize, declared->dtype, roles);
    for (int side = 0; x && asked->crop.height && side < 2; side++) {
        int64_t size = side_of(asked->crop, side), start = crop_start(x->shape.dims[axis_of(roles, side)], size);
        x = lt_slice_along(graph, x, axis_of(roles, side), (lt_slice_axis){.start = start, .step = 1, .size = size});
    }
    return x;
}

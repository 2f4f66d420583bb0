/* Resize and Upsample. */
#include <math.h>

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/window/resample.h"

#define MAX_DENOMINATOR 1000

typedef enum transform { HALF_PIXEL, SYMMETRIC, PYTORCH_HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC, FOR_NN, CROP } transform;

/* How one axis is resized. The scale is kept as a fraction, of whole numbers where possible, so that ties fall
 * exactly. */
typedef struct extent {
    double from, to; /* the sizes before and after */
    double above, below;
    double start, end; /* The ends of the crop, from 0 to 1. */
} extent;

typedef struct resizing {
    transform transform;
    lt_axes axes;
    extent extents[LT_MAX_RANK]; /* in the order of `axes` */
} resizing;

static bool rounds_to(double above, double below, double scale) {
    return (float)(above / below) == (float)scale;
}

/* A float32 cannot hold 1.7 or 1/3, and its error would move ties. So a scale stands for a fraction that
 * rounds to it: the ratio of two whole sizes, or else the simplest. */
static void set_scale(extent *axis, double scale) {
    double length = axis->from * (axis->end - axis->start), whole = round(length * scale);
    bool found = whole > 0 && fabs(length * scale - whole) < 0.01 && rounds_to(whole, length, scale);
    axis->above = found ? whole : scale;
    axis->below = found ? length : 1;
    for (int below = 1; !found && below <= MAX_DENOMINATOR; below++) {
        found = rounds_to(round(scale * below), below, scale);
        if (found) {
            axis->above = round(scale * below);
            axis->below = below;
        }
    }
}

/* ONNX's shape inference and ONNX Runtime round the product to float32, for as long as that tells sizes apart. */
static double scaled_size(const extent *axis, double scale) {
    double size = axis->from * (axis->end - axis->start) * scale;
    return floor(size < 0x1p23 ? (float)size : size);
}

static bool read_scales(lt_operation *op, lt_reals scales, resizing *self) {
    for (int i = 0; i < scales.count; i++) {
        if (!LT_REQUIRE(op, scales.values[i] > 0, "a scale is %g, but must be positive", scales.values[i]))
            return false;
        set_scale(&self->extents[i], scales.values[i]);
        self->extents[i].to = scaled_size(&self->extents[i], scales.values[i]);
    }
    return true;
}

static void read_sizes(lt_operation *op, lt_list sizes, resizing *self) {
    enum { STRETCH, NOT_LARGER, NOT_SMALLER };
    static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
    int policy = lt_choice(op, "keep_aspect_ratio_policy", policies);
    extent ruling = {0};
    for (int i = 0; i < sizes.count; i++) {
        extent *axis = &self->extents[i];
        axis->to = axis->above = (double)sizes.values[i];
        axis->below = axis->from;
        if (ruling.below == 0 || (axis->above * ruling.below < ruling.above * axis->below) == (policy == NOT_LARGER))
            ruling = *axis;
    }
    for (int i = 0; policy != STRETCH && ruling.below > 0 && i < sizes.count; i++) {
        extent *axis = &self->extents[i];
        axis->above = ruling.above;
        axis->below = ruling.below;
        axis->to = floor(axis->from * ruling.above / ruling.below + 0.5);
    }
}

/* Before opset 11 the scales are the second input, or an attribute, and there are no sizes and no crop. */
static bool read_extents(lt_operation *op, resizing *self) {
    const lt_shape *shape = &op->inputs[0]->shape;
    lt_reals scales = lt_reals_argument(op, "scales", op->opset < 11 ? 1 : 2);
    double planar[] = {1, 1, 1, 1};
    if (op->opset < 7 && !scales.values) { /* the first Upsample only knew images */
        planar[2] = lt_attr_float(op, "height_scale", 0);
        planar[3] = lt_attr_float(op, "width_scale", 0);
        scales = (lt_reals){planar, LT_COUNT(planar)};
    }
    lt_reals roi = self->transform == CROP ? lt_reals_argument(op, "roi", 1) : (lt_reals){0};
    lt_list sizes = lt_list_argument(op, "sizes", 3);
    lt_operand_ignore(op, 1); /* the roi has no effect unless the mode crops */
    if (!lt_checked_axes(op, lt_list_argument(op, "axes", LT_NO_INPUT), shape->rank, &self->axes))
        return false;
    int count = self->axes.count;
    if (!LT_REQUIRE(op, !scales.count != !sizes.count, "exactly one of scales and sizes must be given") ||
        !LT_REQUIRE(op, scales.count + sizes.count == count, "%s has %d values for %d axes",
                    scales.count ? "scales" : "sizes", scales.count + sizes.count, count) ||
        !LT_REQUIRE(op, self->transform != CROP || roi.count == 2 * count, "roi has %d values for %d axes", roi.count,
                    count))
        return false;
    for (int i = 0; i < count; i++) {
        extent *axis = &self->extents[i];
        *axis = (extent){.from = (double)shape->dims[self->axes.at[i]], .end = 1};
        if (!roi.count)
            continue;
        axis->start = roi.values[i];
        axis->end = roi.values[count + i];
        if (!LT_REQUIRE(op, fabs(axis->start) < 1e6 && fabs(axis->end) < 1e6, "roi has a value far outside 0 to 1"))
            return false;
    }
    read_sizes(op, sizes, self);
    return read_scales(op, scales, self) && !lt_stopped(op);
}

static lt_resample_axis sampling(transform mode, const extent *axis) {
    double last = axis->from - 1, steps = axis->to - 1, above = axis->above, below = axis->below;
    const lt_resample_axis first_only = {.divisor = 1};
    switch (mode) {
    case ALIGN_CORNERS:
        return steps > 0 ? (lt_resample_axis){.step = last, .divisor = steps} : first_only;
    case ASYMMETRIC:
        return (lt_resample_axis){.step = below, .divisor = above};
    case FOR_NN:
        return (lt_resample_axis){.step = 2 * below, .start = below, .divisor = 2 * above};
    case CROP:
        if (steps <= 0)
            return (lt_resample_axis){.start = (axis->start + axis->end) * last, .divisor = 2};
        return (lt_resample_axis){
            .step = (axis->end - axis->start) * last, .start = axis->start * last * steps, .divisor = steps};
    case SYMMETRIC: /* the centres of the input and the output coincide */
        return (lt_resample_axis){.step = 2 * below, .start = above * last - below * steps, .divisor = 2 * above};
    default:
        if (mode == PYTORCH_HALF_PIXEL && steps <= 0)
            return first_only;
        return (lt_resample_axis){.step = 2 * below, .start = below - above, .divisor = 2 * above};
    }
}

static lt_filter read_filter(lt_operation *op) {
    static const char *const modes[] = {"nearest", "linear", "cubic", "bilinear", NULL};
    static const char *const roundings[] = {[LT_NEAREST_HALF_DOWN] = "round_prefer_floor",
                                            [LT_NEAREST_HALF_UP] = "round_prefer_ceil",
                                            [LT_NEAREST_FLOOR] = "floor",
                                            [LT_NEAREST_CEIL] = "ceil",
                                            NULL};
    int mode = lt_choice(op, "mode", modes);
    lt_filter nearest = op->opset < 11 ? LT_NEAREST_FLOOR : (lt_filter)lt_choice(op, "nearest_mode", roundings);
    return mode == 0 ? nearest : mode == 2 ? LT_CUBIC : LT_LINEAR;
}

static transform read_transform(lt_operation *op) {
    static const char *const names[] = {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
    return op->opset < 11 ? ASYMMETRIC : (transform)lt_choice(op, "coordinate_transformation_mode", names);
}

/* Sets the axes that change, and the shape that results. */
static bool set_axes(lt_operation *op, const resizing *self, lt_resample_attrs *attrs, lt_shape *shape) {
    bool antialias = lt_attr_flag(op, "antialias", false) && attrs->filter >= LT_LINEAR;
    for (int i = 0; i < self->axes.count; i++) {
        const extent *axis = &self->extents[i];
        int at = self->axes.at[i];
        if (!LT_REQUIRE(op, axis->to >= 0 && axis->to <= (axis->from > 0 ? (double)LT_MAX_ELEMENTS : 0),
                        "cannot resize axis %d from %.0f to %.0f elements", at, axis->from, axis->to))
            return false;
        shape->dims[at] = (int64_t)axis->to;
        if (axis->to == 0 ||
            (axis->to == axis->from && axis->above == axis->below && axis->start == 0 && axis->end == 1))
            continue;
        attrs->axes[at] = sampling(self->transform, axis);
        attrs->axes[at].size = shape->dims[at];
        attrs->axes[at].widen = antialias ? fmax(axis->below / axis->above, 1) : 1;
    }
    return true;
}

/* Before opset 11 nothing says how positions are rounded. ONNX Runtime and that opset's node tests round them up along
 * an axis that shrinks, and down along the others. */
static lt_node *nearest_before_opset_11(lt_graph *graph, lt_node *x, lt_resample_attrs attrs) {
    lt_resample_attrs shrinking = {.filter = LT_NEAREST_CEIL};
    bool shrinks = false;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (attrs.axes[axis].step <= attrs.axes[axis].divisor)
            continue;
        shrinking.axes[axis] = attrs.axes[axis];
        attrs.axes[axis] = (lt_resample_axis){0};
        shrinks = true;
    }
    return lt_resample(graph, shrinks ? lt_resample(graph, x, &shrinking) : x, &attrs);
}

static void lower_resize(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = op->inputs[0];
    resizing self = {.transform = read_transform(op)};
    lt_resample_attrs attrs = {.filter = read_filter(op), .extrapolates = self.transform == CROP};
    attrs.cubic_a = lt_attr_float(op, "cubic_coeff_a", -0.75F);
    attrs.exclude_outside = lt_attr_flag(op, "exclude_outside", false);
    attrs.outside = lt_attr_float(op, "extrapolation_value", 0);
    lt_shape shape = x->shape;
    if (!read_extents(op, &self) || !set_axes(op, &self, &attrs, &shape))
        return;
    if (lt_shape_valid(&shape) && lt_shape_elements(&shape) == 0) {
        lt_give(op, lt_filled(graph, x->dtype, &shape, 0));
    } else if (attrs.filter < LT_LINEAR) {
        lt_give(op, op->opset < 11 ? nearest_before_opset_11(graph, x, attrs) : lt_resample(graph, x, &attrs));
    } else {
        bool fits_float32 = x->dtype == LT_F32 || lt_dtype_bytes(x->dtype) <= 2;
        lt_node *y = lt_resample(graph, lt_cast(graph, x, fits_float32 ? LT_F32 : LT_F64), &attrs);
        lt_give(op, lt_dtype_is_float(x->dtype) ? y : lt_unary(graph, LT_FN_ROUND, y));
    }
}

static const lt_operator entries[] = {
    LT_OPERATOR("Resize", 10, 1, 4, lower_resize, 0, NULL),
    {"Upsample", 1, 10, 1, 2, lower_resize, 0, NULL},
};

const lt_family lt_family_resizing = {entries, LT_COUNT(entries)};

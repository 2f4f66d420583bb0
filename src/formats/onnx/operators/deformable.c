/* DeformConv. Each tap of each output samples the input at a place of its own. The samples are laid out in one long
 * row, which a convolution with a stride of one kernel then sums. All but the input streams along that row. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/window.h"
#include "ops/compose.h"
#include "ops/elementwise/iota.h"
#include "ops/index/index.h"

enum { INPUT, WEIGHTS, OFFSETS, BIAS, MASK };

typedef struct layer {
    lt_sliding sliding;
    lt_shape kernel, grid; /* the taps, and the outputs, along each spatial axis */
    int64_t offset_groups;
} layer;

/* The two pixels that a sample lies between, along one axis. All are [samples, outputs, taps, offset groups]. */
typedef struct neighbours {
    lt_node *index[2], *weight[2], *inside[2];
} neighbours;

/* Offsets or a mask, as [samples, outputs, taps, offset groups, values]. */
static lt_node *by_tap(lt_operation *op, const layer *self, int input, const char *name, int values) {
    lt_shape shape = op->inputs[INPUT]->shape;
    int64_t taps = lt_shape_elements(&self->kernel);
    shape.dims[1] = lt_capped_product(self->offset_groups, taps * values);
    memcpy(shape.dims + 2, self->grid.dims, (size_t)self->grid.rank * sizeof(int64_t));
    if (!LT_REQUIRE(op, lt_shape_equal(&op->inputs[input]->shape, &shape), "%s must have the shape %s, but has %s",
                    name, lt_shape_text(&shape).text, LT_SHAPE_OF(op->inputs[input])))
        return NULL;
    lt_node *x = lt_move_axis(op->graph, lt_real_operand(op, input), 1, shape.rank - 1);
    lt_shape split = {5, {shape.dims[0], lt_shape_elements(&self->grid), self->offset_groups, taps, values}};
    return lt_move_axis(op->graph, lt_reshape(op->graph, x, &split), 3, 2);
}

/* For each row-major position in `shape`, its index along `axis` times `step`. The result lies along the axis `along`.
 */
static lt_node *coordinates(lt_graph *graph, const lt_shape *shape, int axis, int64_t step, int along) {
    lt_node *positions = lt_laid_along(graph, lt_iota(graph, lt_shape_elements(shape)), along, 4);
    positions = lt_by_number(graph, LT_FN_DIV, positions, (double)lt_elements_between(shape, axis + 1, shape->rank));
    return lt_affine(graph, lt_by_number(graph, LT_FN_MOD, positions, (double)shape->dims[axis]), (double)step, 0);
}

static neighbours neighbours_along(lt_graph *graph, const layer *self, lt_node *offsets, int axis, double size) {
    const lt_window *window = &self->sliding.axes[axis];
    lt_node *start =
        lt_affine(graph, coordinates(graph, &self->grid, axis, window->stride, 1), 1, -(double)window->pad_before);
    lt_node *tap = coordinates(graph, &self->kernel, axis, window->dilation, 2);
    lt_node *at = lt_binary(graph, LT_FN_ADD, lt_cast_like(graph, start, offsets), lt_cast_like(graph, tap, offsets));
    at = lt_binary(graph, LT_FN_ADD, at, lt_drop_axes(graph, lt_pick(graph, offsets, 4, axis), 1U << 4));
    at = lt_limited(graph, at, -2, size + 1); /* so that an infinite offset has a finite weight */
    lt_node *pixel = lt_unary(graph, LT_FN_FLOOR, at), *fraction = lt_binary(graph, LT_FN_SUB, at, pixel);
    neighbours found = {.weight = {lt_number_by(graph, LT_FN_SUB, 1, fraction), fraction}};
    for (int side = 0; side < 2; side++) {
        lt_node *read = lt_affine(graph, pixel, 1, side);
        found.index[side] = lt_cast(graph, read, LT_I64);
        found.inside[side] = lt_binary(graph, LT_FN_EQUAL, lt_limited(graph, read, 0, size - 1), read);
    }
    return found;
}

/* Turns [samples, outputs, taps, offset groups] into [samples, outputs * taps, offset groups, 1]. */
static lt_node *in_one_row(lt_graph *graph, lt_node *x) {
    return lt_insert_axis(graph, lt_merge_axes(graph, x, 1, 3), 3);
}

/* The samples, as [samples, outputs * taps, channels]. A corner outside the input reads a pixel of zeros that is
 * appended to it, since a weight of 0 would let a NaN at the border through. */
static lt_node *sampled(lt_operation *op, const layer *self, lt_node *offsets, lt_node *mask) {
    lt_graph *graph = op->graph;
    const lt_shape *shape = &op->inputs[INPUT]->shape;
    int axes = self->grid.rank;
    int64_t pixels = lt_elements_between(shape, 2, shape->rank), groups = self->offset_groups;
    lt_node *x = lt_move_axis(graph, lt_real_operand(op, INPUT), 1, shape->rank - 1), *sum = NULL;
    x = lt_reshape(graph, x, &(lt_shape){4, {shape->dims[0], pixels, groups, shape->dims[1] / groups}});
    x = lt_slice_along(graph, x, 1, (lt_slice_axis){pixels + 1, 0, 1});
    neighbours along[LT_CONV_MAX_AXES] = {0};
    for (int axis = 0; axis < axes; axis++)
        along[axis] = neighbours_along(graph, self, offsets, axis, (double)shape->dims[2 + axis]);
    for (int corner = 0; corner < 1 << axes; corner++) {
        lt_node *index = along[0].index[corner & 1], *inside = along[0].inside[corner & 1], *weight = mask;
        for (int axis = 0; axis < axes; axis++) {
            const neighbours *next = &along[axis];
            int side = corner >> axis & 1;
            weight = weight ? lt_binary(graph, LT_FN_MUL, weight, next->weight[side]) : next->weight[side];
            if (axis == 0)
                continue;
            index = lt_affine(graph, index, (double)shape->dims[2 + axis], 0);
            index = lt_binary(graph, LT_FN_ADD, index, next->index[side]);
            inside = lt_binary(graph, LT_FN_AND, inside, next->inside[side]);
        }
        lt_node *values = lt_gather(graph, x, in_one_row(graph, lt_masked(graph, inside, index, (double)pixels)), 1);
        values = lt_binary(graph, LT_FN_MUL, values, in_one_row(graph, weight));
        sum = corner ? lt_binary(graph, LT_FN_ADD, sum, values) : values;
    }
    return lt_merge_axes(graph, sum, 2, 4);
}

static bool read_layer(lt_operation *op, layer *self, int64_t groups) {
    const lt_node *x = op->inputs[INPUT], *weights = op->inputs[WEIGHTS], *bias = lt_operand(op, BIAS);
    const int64_t *dims = weights->shape.dims, channels = x->shape.dims[1];
    int axes = x->shape.rank - 2;
    self->offset_groups = lt_attr_int(op, "offset_group", 1);
    if (!lt_require_rank(op, weights, "the weight tensor", 3, 2 + LT_CONV_MAX_AXES) ||
        !lt_require_rank(op, x, "the input", weights->shape.rank, weights->shape.rank) ||
        !LT_REQUIRE(op,
                    groups > 0 && self->offset_groups > 0 && channels > 0 && channels % self->offset_groups == 0 &&
                        dims[0] % groups == 0 && channels == lt_capped_product(dims[1], groups),
                    "the weights %s in %" PRId64 " groups and %" PRId64 " offset groups do not fit the input %s",
                    LT_SHAPE_OF(weights), groups, self->offset_groups, LT_SHAPE_OF(x)) ||
        (bias && !lt_require_vector(op, bias, "the bias", dims[0], "output channels")) ||
        !lt_sliding_read(op, axes, dims + 2, &self->sliding) ||
        !lt_sliding_place(op, x->shape.dims + 2, false, &self->sliding))
        return false;
    self->kernel.rank = self->grid.rank = axes;
    for (int axis = 0; axis < axes; axis++) {
        self->kernel.dims[axis] = dims[2 + axis];
        self->grid.dims[axis] = self->sliding.axes[axis].size;
    }
    return true;
}

static void lower_deform_conv(lt_operation *op) {
    lt_graph *graph = op->graph;
    layer self = {0};
    lt_conv_spec spec = {.attrs = {.groups = lt_attr_int(op, "group", 1), .dilation = {1}}};
    lt_node *offsets =
        read_layer(op, &self, spec.attrs.groups) ? by_tap(op, &self, OFFSETS, "offset", self.grid.rank) : NULL;
    lt_node *mask = offsets && lt_operand(op, MASK) ? by_tap(op, &self, MASK, "mask", 1) : NULL;
    if (lt_stopped(op))
        return;
    lt_shape output = op->inputs[OFFSETS]->shape;
    output.dims[1] = op->inputs[WEIGHTS]->shape.dims[0];
    if (lt_shape_valid(&output) && lt_shape_elements(&output) == 0) {
        lt_give(op, lt_filled(graph, LT_F32, &output, 0));
        return;
    }
    spec.input = sampled(op, &self, offsets, mask ? lt_drop_axes(graph, mask, 1U << 4) : NULL);
    spec.weights = lt_merge_axes(graph, lt_cast_like(graph, lt_real_operand(op, WEIGHTS), spec.input), 2, output.rank);
    spec.epilogue.bias = lt_operand(op, BIAS) ? lt_cast_like(graph, op->inputs[BIAS], spec.input) : NULL;
    spec.attrs.stride[0] = lt_shape_elements(&self.kernel);
    lt_node *y = lt_regroup(graph, lt_conv(graph, &spec), 1, 2, self.grid.rank, self.grid.dims);
    lt_give(op, lt_move_axis(graph, y, output.rank - 1, 1));
}

static const lt_operator entries[] = {
    LT_OPERATOR("DeformConv", 19, 3, 5, lower_deform_conv, 0, "One to three spatial axes. Holds its input whole."),
};

const lt_family lt_family_deformable = {entries, LT_COUNT(entries)};

/* GridSample and AffineGrid. A grid's last axis lists its coordinates from the last spatial axis to the first, each
 * from -1 to 1. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/elementwise/iota.h"
#include "ops/index/index.h"
#include "ops/reduce/reduce.h"

typedef enum padding { ZEROS, BORDER, REFLECTION } padding;

typedef struct sampler {
    int taps; /* along each axis: 1, 2 or 4 */
    padding padding;
    bool align_corners;
    /* True for an image. PyTorch samples images and volumes with different kernels, which differ in the corner
     * cases. */
    bool planar;
} sampler;

/* What each point reads, and with what weight. All are [samples, taps, points]. */
typedef struct footprint {
    lt_node *positions;
    lt_node *weights; /* NULL for the nearest pixel */
    lt_node *inside;  /* whether a tap lies in the input; NULL unless the padding is zeros */
} footprint;

/* Keys's cubic convolution kernel with a = -0.75, for distances up to 2. It is written in factored form, in which it
 * and its derivative suffer little cancellation. */
static lt_node *cubic_weight(lt_graph *graph, lt_node *distance) {
    const double a = -0.75;
    lt_node *near = lt_binary(graph, LT_FN_MUL, lt_affine(graph, distance, a + 2, -1), distance);
    lt_node *far = lt_affine(graph, lt_power(graph, lt_affine(graph, distance, 1, -2), 2), a, 0);
    lt_node *factor =
        lt_select(graph, lt_by_number(graph, LT_FN_LESS, distance, 1), lt_affine(graph, near, 1, -1), far);
    return lt_binary(graph, LT_FN_MUL, lt_affine(graph, distance, 1, -1), factor);
}

/* Converts coordinates from the range -1 to 1 into pixels. The gradient jumps at whole pixels, which is where an
 * identity warp puts every point, so this has to round exactly as PyTorch does. PyTorch's kernel for images fuses the
 * last product and sum. */
static lt_node *in_pixels(lt_graph *graph, const sampler *self, lt_node *coordinate, double size) {
    lt_node *from_edge = lt_affine(graph, coordinate, 1, 1);
    if (self->align_corners)
        return lt_affine(graph, from_edge, (size - 1) / 2, 0);
    lt_node *factor = self->planar ? lt_cast(graph, from_edge, LT_F64) : from_edge;
    return lt_cast_like(graph, lt_affine(graph, factor, size / 2, -0.5), coordinate);
}

/* Mirrors positions at the centres of the outermost pixels, or at their edges, until they lie between the two. */
static lt_node *reflected(lt_graph *graph, const sampler *self, lt_node *at, double size) {
    double margin = self->align_corners ? 0 : 0.5, period = 2 * (size - 1 + 2 * margin);
    lt_node *phase =
        lt_by_number(graph, LT_FN_FMOD, lt_unary(graph, LT_FN_ABS, lt_affine(graph, at, 1, margin)), period);
    return lt_affine(graph, lt_binary(graph, LT_FN_MIN, phase, lt_number_by(graph, LT_FN_SUB, period, phase)), 1,
                     -margin);
}

/* Brings positions into the input as the padding says. NaN becomes 0, and one on the border gets no gradient. */
static lt_node *padded(lt_graph *graph, const sampler *self, lt_node *at, double size) {
    if (self->padding == ZEROS)
        return at;
    if (self->padding == REFLECTION)
        at = reflected(graph, self, at, size);
    at = lt_masked(graph, lt_number_by(graph, LT_FN_LESS, 0, at), at, 0);
    return lt_masked(graph, lt_by_number(graph, LT_FN_LESS, at, size - 1), at, size - 1);
}

/* The weights of the taps at `offsets` from a pixel, for points that lie `fraction` past that pixel. */
static lt_node *tap_weights(lt_graph *graph, const sampler *self, lt_node *fraction, lt_node *offsets) {
    if (self->taps == 4)
        return cubic_weight(graph, lt_unary(graph, LT_FN_ABS, lt_binary(graph, LT_FN_SUB, fraction, offsets)));
    return lt_select(graph, lt_by_number(graph, LT_FN_EQUAL, offsets, 0), lt_number_by(graph, LT_FN_SUB, 1, fraction),
                     fraction);
}

/* The footprint along one axis. `coordinate` is [samples, 1, points]. For a cubic filter the padding mode moves each
 * tap, and for the others it moves the point itself. */
static footprint axis_footprint(lt_graph *graph, const sampler *self, lt_node *coordinate, double size) {
    bool cubic = self->taps == 4;
    lt_node *at = in_pixels(graph, self, coordinate, size);
    if (!cubic)
        at = padded(graph, self, at, size);
    lt_node *offsets = lt_cast_like(graph, lt_laid_along(graph, lt_iota(graph, self->taps), 1, 3), at);
    offsets = lt_affine(graph, offsets, 1, cubic ? -1 : 0);
    lt_node *pixel = lt_unary(graph, self->taps == 1 ? LT_FN_ROUND : LT_FN_FLOOR, at);
    lt_node *read = lt_binary(graph, LT_FN_ADD, pixel, offsets);
    if (cubic)
        read = padded(graph, self, read, size);

    footprint taps = {.positions = lt_limited(graph, lt_cast(graph, read, LT_I64), 0, size - 1)};
    if (self->padding == ZEROS)
        taps.inside = lt_binary(graph, LT_FN_EQUAL, lt_limited(graph, read, 0, size - 1), read);
    if (self->taps > 1)
        taps.weights = tap_weights(graph, self, lt_binary(graph, LT_FN_SUB, at, pixel), offsets);
    if (taps.weights && taps.inside && !self->planar) /* a point that is not finite reads 0 from a volume */
        taps.weights = lt_masked(graph, taps.inside, taps.weights, 0);
    return taps;
}

/* Combines every tap of `outer` with every tap of `inner`. */
static lt_node *all_pairs(lt_graph *graph, lt_function function, lt_node *outer, lt_node *inner) {
    outer = lt_insert_axis(graph, outer, 2);
    return lt_merge_axes(graph, lt_binary(graph, function, outer, lt_insert_axis(graph, inner, 1)), 1, 3);
}

static footprint whole_footprint(lt_graph *graph, const sampler *self, lt_node *grid, const lt_shape *shape) {
    lt_node *coordinates = lt_move_axis(graph, lt_merge_axes(graph, grid, 1, shape->rank - 1), 2, 1);
    footprint whole = {0};
    for (int axis = 2; axis < shape->rank; axis++) {
        double size = (double)shape->dims[axis];
        footprint next = axis_footprint(graph, self, lt_pick(graph, coordinates, 1, shape->rank - 1 - axis), size);
        if (axis > 2) {
            next.positions = all_pairs(graph, LT_FN_ADD, lt_affine(graph, whole.positions, size, 0), next.positions);
            next.weights = next.weights ? all_pairs(graph, LT_FN_MUL, whole.weights, next.weights) : NULL;
            next.inside = next.inside ? all_pairs(graph, LT_FN_AND, whole.inside, next.inside) : NULL;
        }
        whole = next;
    }
    return whole;
}

static sampler read_sampler(lt_operation *op) {
    static const char *const modes[] = {"linear", "bilinear", "nearest", "cubic", "bicubic", NULL};
    static const int taps[] = {2, 2, 1, 4, 4};
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
    sampler self = {.taps = taps[lt_choice(op, "mode", modes)]};
    self.padding = (padding)lt_choice(op, "padding_mode", paddings);
    self.align_corners = lt_attr_flag(op, "align_corners", false);
    self.planar = op->inputs[0]->shape.rank == 4;
    return self;
}

static void lower_grid_sample(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = op->inputs[0], *grid = op->inputs[1];
    int rank = x->shape.rank;
    if (!lt_require_rank(op, x, "the input", 3, LT_MAX_RANK) || !lt_require_rank(op, grid, "the grid", rank, rank) ||
        !LT_REQUIRE(op, grid->shape.dims[0] == x->shape.dims[0] && grid->shape.dims[rank - 1] == rank - 2,
                    "the grid %s does not match the input %s", LT_SHAPE_OF(grid), LT_SHAPE_OF(x)) ||
        !LT_REQUIRE(op, lt_elements_between(&x->shape, 2, rank) > 0, "the input %s has nothing to sample",
                    LT_SHAPE_OF(x)))
        return;
    sampler self = read_sampler(op);
    footprint taps = whole_footprint(graph, &self, lt_real_operand(op, 1), &x->shape);
    lt_node *planes = lt_insert_axis(graph, lt_merge_axes(graph, x, 2, rank), 2);
    lt_node *values = lt_gather(graph, planes, lt_insert_axis(graph, taps.positions, 1), 3);
    values = lt_dtype_is_float(x->dtype) ? lt_widened(graph, values) : lt_cast(graph, values, LT_F64);
    if (taps.inside) /* a weight of 0 would still let through a NaN at the border */
        values = lt_masked(graph, lt_insert_axis(graph, taps.inside, 1), values, 0);
    if (taps.weights)
        values =
            lt_binary(graph, LT_FN_MUL, values, lt_cast_like(graph, lt_insert_axis(graph, taps.weights, 1), values));
    lt_node *sums = lt_reduce(graph, LT_REDUCE_SUM, values, 1U << 2);
    lt_give(op, lt_regroup(graph, sums, 2, 4, rank - 2, grid->shape.dims + 1));
}

static void lower_affine_grid(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_shape image;
    if (!lt_shape_input(op, 1, &image) ||
        !LT_REQUIRE(op, image.rank == 4 || image.rank == 5, "size has %d values, but must have 4 or 5", image.rank))
        return;
    int count = image.rank - 2;
    if (!LT_REQUIRE(op, lt_shape_equal(&op->inputs[0]->shape, &(lt_shape){3, {image.dims[0], count, count + 1}}),
                    "theta %s does not match the size %s", LT_SHAPE_OF(op->inputs[0]), lt_shape_text(&image).text))
        return;
    bool align_corners = lt_attr_flag(op, "align_corners", false);
    /* [samples, columns, 1..., rows]: a column is what one coordinate, or the constant 1, adds to the grid. */
    lt_node *columns = lt_move_axis(graph, lt_real_operand(op, 0), 2, 1);
    columns = lt_regroup(graph, columns, 2, 2, count - 1, (int64_t[]){1, 1});
    lt_node *grid = lt_pick(graph, columns, 1, count);
    for (int i = 0; i < count; i++) {
        int64_t size = image.dims[2 + i];
        double step = 2 / (double)lt_max(size - align_corners, 1);
        lt_node *line = lt_cast_like(graph, lt_laid_along(graph, lt_iota(graph, size), 1 + i, image.rank), columns);
        line = lt_affine(graph, line, step, -step * (double)(size - 1) / 2);
        lt_node *term = lt_binary(graph, LT_FN_MUL, line, lt_pick(graph, columns, 1, count - 1 - i));
        grid = lt_binary(graph, LT_FN_ADD, grid, term);
    }
    lt_give(op, grid);
}

static const lt_operator entries[] = {
    LT_OPERATOR("AffineGrid", 20, 2, 2, lower_affine_grid, 0, NULL),
    LT_OPERATOR("GridSample", 16, 2, 2, lower_grid_sample, 0, "Holds each channel of its input whole."),
    LT_CONTRIBUTED("GridSample", 2, 2, lower_grid_sample, 0, NULL),
};

const lt_family lt_family_grid = {entries, LT_COUNT(entries)};

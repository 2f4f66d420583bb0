/* The operators of object detectors. */
#include <math.h>

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/lowering/values.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/detection/detection.h"
#include "ops/elementwise/check.h"
#include "ops/elementwise/iota.h"
#include "ops/index/index.h"
#include "ops/reduce/reduce.h"

/* Joins the lists of boxes that are kept for each sample and class, each padded with -1, into one padded list of their
 * positions in the scores. */
static lt_node *joined_positions(lt_graph *graph, lt_node *kept, int64_t boxes) {
    lt_node *lists = lt_merge_axes(graph, kept, 0, 2);
    if (!lists || lists->shape.dims[0] == 1)
        return lt_laid_along(graph, lists, 0, 1);
    lt_node *starts = lt_affine(graph, lt_indices_along(graph, &lists->shape, 0), (double)boxes, 0);
    lt_node *positions = lt_laid_along(graph, lt_binary(graph, LT_FN_ADD, lists, starts), 0, 1);
    lt_node *used = lt_true_positions(graph, lt_number_by(graph, LT_FN_LESS_EQUAL, 0, lists));
    return lt_masked(graph, lt_number_by(graph, LT_FN_LESS_EQUAL, 0, used), lt_gather(graph, positions, used, 0), -1);
}

static void lower_non_max_suppression(lt_operation *op) {
    lt_graph *graph = op->graph;
    const lt_node *boxes = op->inputs[0], *scores = op->inputs[1];
    if (!lt_require_rank(op, boxes, "the box tensor", 3, 3) || !lt_require_rank(op, scores, "the score tensor", 3, 3))
        return;
    int64_t count = boxes->shape.dims[1];
    lt_suppress_attrs attrs = {.centred = lt_attr_flag(op, "center_point_box", false)};
    attrs.limit = lt_clamp(lt_int_input(op, "max_output_boxes_per_class", 2, 0), 0, count);
    attrs.overlap = (float)lt_real_input(op, "iou_threshold", 3, 0);
    attrs.score = (float)lt_real_input(op, "score_threshold", 4, -INFINITY);
    bool match = boxes->shape.dims[0] == scores->shape.dims[0] && count == scores->shape.dims[2];
    if (lt_stopped(op) || !LT_REQUIRE(op, match && boxes->shape.dims[2] == 4, "the boxes %s do not match the scores %s",
                                      LT_SHAPE_OF(boxes), LT_SHAPE_OF(scores)))
        return;
    if (!LT_REQUIRE(op, boxes->dtype != LT_F64 && scores->dtype != LT_F64, "ONNX does not define it for float64"))
        return;
    lt_node *corners = lt_real_operand(op, 0);
    lt_node *kept = lt_suppress(graph, corners, lt_real_operand(op, 1), &attrs);
    lt_node *positions = lt_ask_unpadded(op, joined_positions(graph, kept, count));
    if (positions)
        op->outputs[0] = lt_unravel(graph, positions, &scores->shape, 1);
}

static bool read_roi_align(lt_operation *op, lt_roi_align_attrs *attrs) {
    static const char *const modes[] = {"avg", "max", NULL};
    static const char *const transforms[] = {"half_pixel", "output_half_pixel", NULL};
    *attrs = (lt_roi_align_attrs){.scale = lt_attr_float(op, "spatial_scale", 1)};
    attrs->height = lt_attr_int(op, "output_height", 1);
    attrs->width = lt_attr_int(op, "output_width", 1);
    /* PyTorch writes -1 where ONNX has 0. */
    attrs->samples = lt_max(lt_attr_int(op, "sampling_ratio", 0), 0);
    attrs->maximum = lt_choice(op, "mode", modes) == 1;
    attrs->half_pixel = op->opset >= 16 && lt_choice(op, "coordinate_transformation_mode", transforms) == 0;
    return LT_REQUIRE(op, lt_min(attrs->height, attrs->width) > 0 && lt_max(attrs->height, attrs->width) <= INT32_MAX,
                      "the output cannot be %" PRId64 " by %" PRId64, attrs->height, attrs->width);
}

static void lower_roi_align(lt_operation *op) {
    lt_graph *graph = op->graph;
    const lt_node *boxes = op->inputs[1];
    lt_roi_align_attrs attrs;
    if (!lt_require_rank(op, op->inputs[0], "the input", 4, 4) ||
        !LT_REQUIRE(op, boxes->shape.rank == 2 && boxes->shape.dims[1] == 4,
                    "rois must have 4 columns, but has the shape %s", LT_SHAPE_OF(boxes)) ||
        !lt_require_vector(op, op->inputs[2], "batch_indices", boxes->shape.dims[0], "boxes") ||
        !read_roi_align(op, &attrs))
        return;
    lt_node *features = lt_move_axis(graph, lt_real_operand(op, 0), 1, 3);
    lt_node *corners = lt_cast_like(graph, lt_real_operand(op, 1), features);
    lt_node *y = lt_roi_align(graph, features, corners, lt_cast(graph, op->inputs[2], LT_I64), &attrs);
    lt_give(op, lt_move_axis(graph, y, 3, 1));
}

/* Whether each pixel along one axis lies in each bin of each box, as [boxes, bins, pixels]. `column` is that of the
 * boxes' first coordinate on the axis. The rounding is Caffe's. */
static lt_node *in_bins(lt_operation *op, lt_node *boxes, int column, int64_t bins, int64_t pixels) {
    lt_graph *graph = op->graph;
    lt_node *ends[2], *limits[2];
    for (int i = 0; i < 2; i++) {
        lt_node *at =
            lt_affine(graph, lt_pick(graph, boxes, 2, column + 2 * i), lt_attr_float(op, "spatial_scale", 1), 0);
        lt_node *away = lt_unary(graph, LT_FN_FLOOR, lt_affine(graph, lt_unary(graph, LT_FN_ABS, at), 1, 0.5));
        ends[i] = lt_binary(graph, LT_FN_MUL, away, lt_unary(graph, LT_FN_SIGN, at));
    }
    lt_node *length =
        lt_by_number(graph, LT_FN_MAX, lt_affine(graph, lt_binary(graph, LT_FN_SUB, ends[1], ends[0]), 1, 1), 1);
    lt_node *size = lt_by_number(graph, LT_FN_DIV, length, (double)bins);
    lt_node *bin = lt_cast(graph, lt_laid_along(graph, lt_iota(graph, bins), 1, 3), LT_F32);
    for (int i = 0; i < 2; i++) {
        lt_node *edge = lt_binary(graph, LT_FN_MUL, lt_affine(graph, bin, 1, i), size);
        limits[i] = lt_binary(graph, LT_FN_ADD, lt_unary(graph, i ? LT_FN_CEIL : LT_FN_FLOOR, edge), ends[0]);
    }
    lt_node *pixel = lt_cast(graph, lt_iota(graph, pixels), LT_F32);
    return lt_binary(graph, LT_FN_AND, lt_binary(graph, LT_FN_LESS_EQUAL, limits[0], pixel),
                     lt_binary(graph, LT_FN_LESS, pixel, limits[1]));
}

/* Takes the maxima along the rows and then along the columns, each under a mask. An empty bin gives 0. */
static void lower_max_roi_pool(lt_operation *op) {
    lt_graph *graph = op->graph;
    const lt_node *x = op->inputs[0], *rois = op->inputs[1];
    lt_list bins = lt_list_argument(op, "pooled_shape", LT_NO_INPUT);
    if (!lt_require_rank(op, x, "the input", 4, 4) ||
        !LT_REQUIRE(op, rois->shape.rank == 2 && rois->shape.dims[1] == 5,
                    "rois must have 5 columns, but has the shape %s", LT_SHAPE_OF(rois)) ||
        !LT_REQUIRE(op, bins.count == 2 && bins.values[0] > 0 && bins.values[1] > 0,
                    "pooled_shape must be two positive sizes"))
        return;
    lt_node *boxes = lt_insert_axis(graph, lt_cast(graph, lt_real_operand(op, 1), LT_F32), 1);
    lt_node *images = lt_laid_along(graph, lt_cast(graph, lt_pick(graph, boxes, 2, 0), LT_I64), 0, 4);
    images = lt_range_check(graph, images, 0, x->shape.dims[0] - 1, "a box's image");
    lt_node *y = lt_gather(graph, lt_move_axis(graph, lt_real_operand(op, 0), 1, 3), images, 0), *filled = NULL;
    for (int axis = 1; axis <= 2; axis++) {
        lt_node *mask = in_bins(op, boxes, 3 - axis, bins.values[axis - 1], x->shape.dims[1 + axis]);
        mask = lt_insert_axis(graph, lt_insert_axis(graph, mask, 3), axis == 1 ? 3 : 1);
        y = lt_masked(graph, mask, lt_insert_axis(graph, y, axis), -INFINITY);
        y = lt_drop_axes(graph, lt_reduce(graph, LT_REDUCE_MAX, y, 2U << axis), 2U << axis);
        mask = lt_drop_axes(graph, lt_reduce(graph, LT_REDUCE_MAX, mask, 2U << axis), 2U << axis);
        filled = filled ? lt_binary(graph, LT_FN_AND, filled, mask) : mask;
    }
    lt_give(op, lt_move_axis(graph, lt_masked(graph, filled, y, 0), 3, 1));
}

static const lt_operator entries[] = {
    LT_OPERATOR("MaxRoiPool", 1, 2, 2, lower_max_roi_pool, 0, "Reads its whole input for each box."),
    LT_OPERATOR("NonMaxSuppression", 10, 2, 5, lower_non_max_suppression, 0, NULL),
    LT_OPERATOR("RoiAlign", 10, 3, 3, lower_roi_align, 0, NULL),
};

const lt_family lt_family_detection = {entries, LT_COUNT(entries)};

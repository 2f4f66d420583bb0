/* The operators of object detectors. */
#include <math.h>

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/lowering/values.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/detection/detection.h"
#include "ops/index/index.h"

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

static const lt_operator entries[] = {
    LT_OPERATOR("NonMaxSuppression", 10, 2, 5, lower_non_max_suppression, 0, NULL),
    LT_OPERATOR("RoiAlign", 10, 3, 3, lower_roi_align, 0, NULL),
};

const lt_family lt_family_detection = {entries, LT_COUNT(entries)};

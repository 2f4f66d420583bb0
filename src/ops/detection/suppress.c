/* The meaning of non-maximum suppression. */
#include <inttypes.h>

#include "ops/common.h"
#include "ops/detection/detection.h"

enum { BOXES, SCORES };
enum { SAMPLE, CLASS, PLACE };

static int64_t box_count(const lt_node *node) {
    return node->inputs[BOXES]->shape.dims[1];
}

static lt_status suppress_infer(lt_node *node, lt_error *error) {
    const lt_suppress_attrs *attrs = node->attrs;
    const lt_shape *boxes = &node->inputs[BOXES]->shape, *scores = &node->inputs[SCORES]->shape;
    if (node->inputs[BOXES]->dtype != LT_F32 || node->inputs[SCORES]->dtype != LT_F32)
        return lt_fail(error, LT_ERROR_DATA, "boxes and their scores must be float32");
    if (scores->rank != 3 || !lt_shape_equal(boxes, &(lt_shape){3, {scores->dims[0], scores->dims[2], 4}}))
        return lt_fail(error, LT_ERROR_DATA, "boxes %s and scores %s are not [samples, n, 4] and [samples, classes, n]",
                       lt_shape_text(boxes).text, lt_shape_text(scores).text);
    if (attrs->limit < 0 || attrs->limit > box_count(node))
        return lt_fail(error, LT_ERROR_DATA, "cannot keep %" PRId64 " of %" PRId64 " boxes", attrs->limit,
                       box_count(node));
    node->dtype = LT_I64;
    node->shape = (lt_shape){3, {scores->dims[SAMPLE], scores->dims[CLASS], attrs->limit}};
    return LT_OK;
}

static void suppress_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    if (input == SCORES)
        *need = lt_region_along(region, PLACE, 0, box_count(node));
    else
        *need = (lt_region){3, {region->lo[SAMPLE], 0, 0}, {region->hi[SAMPLE], box_count(node), 4}};
}

const lt_op lt_op_suppress = {
    .kind = LT_OP_SUPPRESS,
    .name = "suppress",
    .attrs_bytes = sizeof(lt_suppress_attrs),
    .infer = suppress_infer,
    .needs = suppress_needs,
};

lt_node *lt_suppress(lt_graph *graph, lt_node *boxes, lt_node *scores, const lt_suppress_attrs *attrs) {
    return lt_graph_add(graph, &lt_op_suppress, attrs, (lt_node *[]){boxes, scores}, 2);
}

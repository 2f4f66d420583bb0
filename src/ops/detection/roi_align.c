/* The meaning of RoI align and of its gradient. */
#include "ops/detection/detection.h"

/* The gradient primitive takes the gradient of the bins in the place of the features. */
enum { FEATURES, BOXES, OWNERS };
enum { BOX, ROW, COLUMN, CHANNEL };

static lt_status roi_infer(lt_node *node, lt_error *error) {
    const lt_roi_align_attrs *attrs = node->attrs;
    const lt_node *features = node->inputs[FEATURES], *boxes = node->inputs[BOXES], *owners = node->inputs[OWNERS];
    const int64_t *dims = features->shape.dims;
    if ((features->dtype != LT_F32 && features->dtype != LT_F64) || boxes->dtype != features->dtype ||
        owners->dtype != LT_I64)
        return lt_fail(error, LT_ERROR_DATA,
                       "RoI align takes features and boxes in float32 or float64, and int64 sample numbers");
    if (features->shape.rank != 4 || dims[ROW] == 0 || dims[COLUMN] == 0)
        return lt_fail(error, LT_ERROR_DATA, "features of shape %s are not images",
                       lt_shape_text(&features->shape).text);
    if (owners->shape.rank != 1 || !lt_shape_equal(&boxes->shape, &(lt_shape){2, {owners->shape.dims[0], 4}}))
        return lt_fail(error, LT_ERROR_DATA, "boxes %s and sample numbers %s are not [n, 4] and [n]",
                       lt_shape_text(&boxes->shape).text, lt_shape_text(&owners->shape).text);
    if (attrs->height < 1 || attrs->width < 1 || attrs->samples < 0 || attrs->samples > LT_ROI_MAX_SAMPLES)
        return lt_fail(error, LT_ERROR_DATA,
                       "RoI align needs at least one bin, and from 0 to %d samples along each axis",
                       LT_ROI_MAX_SAMPLES);
    node->dtype = features->dtype;
    node->shape = (lt_shape){4, {boxes->shape.dims[0], attrs->height, attrs->width, dims[CHANNEL]}};
    return LT_OK;
}

static void roi_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    int axis = input == FEATURES ? CHANNEL : BOX;
    *need = lt_region_whole(&node->inputs[input]->shape);
    need->lo[axis] = region->lo[axis];
    need->hi[axis] = region->hi[axis];
}

/* As in torchvision, the boxes get no gradient. */
static lt_node *roi_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    lt_roi_gradient_attrs attrs = {.sampling = *(const lt_roi_align_attrs *)node->attrs};
    lt_shape_copy_clean(&attrs.features, &node->inputs[FEATURES]->shape);
    if (input != FEATURES)
        return NULL;
    if (attrs.sampling.maximum)
        return lt_graph_fail(graph, LT_ERROR_DATA, "RoI align has a gradient in the mode 'avg' only");
    return lt_graph_add(graph, &lt_op_roi_align_gradient, &attrs,
                        (lt_node *[]){gradient, node->inputs[BOXES], node->inputs[OWNERS]}, 3);
}

const lt_op lt_op_roi_align = {
    .kind = LT_OP_ROI_ALIGN,
    .name = "roi_align",
    .attrs_bytes = sizeof(lt_roi_align_attrs),
    .infer = roi_infer,
    .needs = roi_needs,
    .grad = roi_grad,
};

lt_node *lt_roi_align(lt_graph *graph, lt_node *features, lt_node *boxes, lt_node *owners,
                      const lt_roi_align_attrs *attrs) {
    return lt_graph_add(graph, &lt_op_roi_align, attrs, (lt_node *[]){features, boxes, owners}, 3);
}

static lt_status gradient_infer(lt_node *node, lt_error *error) {
    (void)error;
    node->dtype = node->inputs[BOXES]->dtype;
    node->shape = ((const lt_roi_gradient_attrs *)node->attrs)->features;
    return LT_OK;
}

/* Any box may touch any region of the features, so every region needs all the boxes. */
static void gradient_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    *need = lt_region_whole(&node->inputs[input]->shape);
    if (input == FEATURES) {
        need->lo[CHANNEL] = region->lo[CHANNEL];
        need->hi[CHANNEL] = region->hi[CHANNEL];
    }
}

const lt_op lt_op_roi_align_gradient = {
    .kind = LT_OP_ROI_ALIGN_GRADIENT,
    .name = "roi_align_gradient",
    .attrs_bytes = sizeof(lt_roi_gradient_attrs),
    .infer = gradient_infer,
    .needs = gradient_needs,
};

/* ONNX Runtime's NCHWc layout, in which its highest level of optimisation saves a convolutional model. Channels are
 * padded to whole blocks, a block's channels lie next to each other, and filters are reordered to match.
 *
 * lowtide keeps such a tensor as plain NCHW with the padded channels, and marks it as LT_BLOCKED. So only the filters
 * have to be put back in order. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/counterpart.h"
#include "formats/onnx/operators/derived_families.h"
#include "formats/onnx/operators/nchwc_block.h"
#include "ops/compose.h"

/* Returns 0 if the node is refused. */
static int64_t block_of(lt_operation *op, lt_form form) {
    int block = lt_as_onnx(op->lowering->model)->channel_block;
    bool valid = LT_REQUIRE(op, !lt_trains(op), "a model in the NCHWc layout cannot be trained") &&
                 lt_require_rank(op, op->inputs[0], "the input", 4, 4) &&
                 LT_REQUIRE(op, block && op->input_forms[0] == form,
                            "its input is not laid out for blocks of %d channels", block);
    op->output_forms[0] = LT_BLOCKED;
    return valid ? block : 0;
}

static bool require_blocks(lt_operation *op, int64_t channels, int64_t padded, int64_t block) {
    return LT_REQUIRE(op, channels > 0 && channels <= padded && lt_round_up(channels, block) == padded,
                      "%" PRId64 " channels are padded to %" PRId64 ", which does not fit blocks of %" PRId64, channels,
                      padded, block);
}

static void lower_reorder_input(lt_operation *op) {
    int64_t block = block_of(op, LT_PLAIN);
    lt_node *x = lt_attr_flag(op, "channels_last", false) && block ? lt_move_axis(op->graph, op->inputs[0], 3, 1)
                                                                   : op->inputs[0];
    if (block && x)
        op->outputs[0] = lt_slice_along(op->graph, x, 1, (lt_slice_axis){lt_round_up(x->shape.dims[1], block), 0, 1});
}

static void lower_reorder_output(lt_operation *op) {
    int64_t block = block_of(op, LT_BLOCKED), channels = lt_attr_int(op, "channels", 0);
    if (!block || !require_blocks(op, channels, op->inputs[0]->shape.dims[1], block))
        return;
    lt_node *y = lt_slice_along(op->graph, op->inputs[0], 1, (lt_slice_axis){channels, 0, 1});
    op->outputs[0] = lt_attr_flag(op, "channels_last", false) ? lt_move_axis(op->graph, y, 1, 3) : y;
    op->output_forms[0] = LT_PLAIN;
}

/* Filters are stored as [outputs / block, inputs / block, taps, input in block, output in block]. Those with fewer
 * inputs than a block do not split them, and unless they are depthwise they read a plain tensor. */
static void lower_conv(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *weights = op->inputs[1];
    const int64_t *dims = weights->shape.dims;
    if (!lt_require_rank(op, weights, "the weight tensor", 4, 4))
        return;
    bool few = dims[1] < lt_as_onnx(op->lowering->model)->channel_block;
    int64_t block = block_of(op, few && lt_attr_int(op, "group", 1) == 1 ? LT_PLAIN : LT_BLOCKED);
    if (!block || !require_blocks(op, dims[0], dims[0], block) || !(few || require_blocks(op, dims[1], dims[1], block)))
        return;
    int64_t inner = few ? 1 : block;
    lt_shape stored = {5, {dims[0] / block, dims[1] / inner, dims[2] * dims[3], inner, block}};
    lt_node *ordered = lt_transpose(graph, lt_reshape(graph, weights, &stored), (int[]){0, 4, 1, 3, 2});
    op->outputs[0] =
        lt_fused_conv(op, (lt_node *[]){op->inputs[0], lt_reshape(graph, ordered, &weights->shape), lt_operand(op, 2)});
}

static void lower_pool(lt_operation *op) {
    if (block_of(op, LT_BLOCKED))
        lt_lower_as(op, op->entry->name + sizeof LT_NCHWC_DOMAIN - 1, op->inputs, 1);
}

static void lower_upsample(lt_operation *op) {
    lt_node *scales = lt_attr_vector(op, "scales", false);
    lt_onnx_attribute attributes[] = {
        {"mode", lt_attr_string(op, "mode", "nearest"), 1, LT_ATTRIBUTE_STRING},
        {"nearest_mode", "floor", 1, LT_ATTRIBUTE_STRING},
        {"coordinate_transformation_mode", lt_attr_string(op, "coordinate_transformation_mode", "asymmetric"), 1,
         LT_ATTRIBUTE_STRING},
    };
    if (block_of(op, LT_BLOCKED))
        lt_lower_with(op, "Resize", (lt_node *[]){op->inputs[0], NULL, scales}, 3, attributes, LT_COUNT(attributes));
}

#define BLOCKED(name, min_inputs, max_inputs, lower)                                                                   \
    LT_OPERATOR(LT_NCHWC_DOMAIN name, 0, min_inputs, max_inputs, lower, 0, NULL)

static const lt_operator entries[] = {
    BLOCKED("AveragePool", 1, 1, lower_pool),
    BLOCKED("Conv", 2, 4, lower_conv),
    BLOCKED("GlobalAveragePool", 1, 1, lower_pool),
    BLOCKED("GlobalMaxPool", 1, 1, lower_pool),
    BLOCKED("MaxPool", 1, 1, lower_pool),
    BLOCKED("ReorderInput", 1, 1, lower_reorder_input),
    BLOCKED("ReorderOutput", 1, 1, lower_reorder_output),
    BLOCKED("Upsample", 1, 1, lower_upsample),
};

const lt_family lt_family_nchwc = {entries, LT_COUNT(entries)};

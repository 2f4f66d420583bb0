/* Tracing turns `len(x)` into a number, so a graph can accept another batch size and still compute with the old one.
 * That number may be an operand, as in `y / len(x)`, or a size or an index, as in `y[:len(x) // 2]`. No value tells the
 * first kind from any other constant, so all constant operands are suspect. The second kind shows where the graph is
 * lowered for both sizes and a tensor does not grow with the batch. */
#include "formats/onnx/training/batches.h"

#include <inttypes.h>
#include <string.h>

#include "formats/onnx/lowering/frame.h"
#include "formats/onnx/training/matching.h"
#include "passes/lowering/inputs.h"

typedef struct comparison {
    lt_lowering *given, *traced; /* for the caller's batch size, and for the one that the model declares */
    int64_t given_size, traced_size;
    bool *varies; /* for each value of the main graph: its elements come from an input or a parameter */
} comparison;

static bool reads_only_sizes(const lt_onnx_node *node, int input) {
    static const char *const measures[] = {"Shape", "Size", NULL};
    return lt_is_one_of(node, measures) || (input == 1 && strcmp(node->type, "CastLike") == 0);
}

static int index_of(const comparison *self, int value) {
    return value - lt_as_onnx(self->given->model)->graph.first_value;
}

/* ---- Constant operands ---- */

/* Whether all of the node's inputs but the first are sizes, axes, indices or the settings of a layer. */
static bool takes_settings(const lt_onnx_node *node) {
    static const char *const types[] = {"BatchNormalization",
                                        "Clip",
                                        "Conv",
                                        "ConvTranspose",
                                        "CumSum",
                                        "Dropout",
                                        "Expand",
                                        "Gather",
                                        "GroupNormalization",
                                        "GRU",
                                        "InstanceNormalization",
                                        "LayerNormalization",
                                        "LSTM",
                                        "MaxUnpool",
                                        "Pad",
                                        "Pow",
                                        "Reshape",
                                        "Resize",
                                        "RMSNormalization",
                                        "RNN",
                                        "Slice",
                                        "Split",
                                        "Squeeze",
                                        "Tile",
                                        "TopK",
                                        "Trilu",
                                        "Unsqueeze",
                                        "Upsample",
                                        NULL};
    return lt_is_one_of(node, types) || lt_starts_with(node->type, "Reduce");
}

/* Notes whether the node's outputs vary, and returns whether the node combines a varying operand with a constant
 * one. */
static bool mixes_in_constant(const comparison *self, const lt_onnx_node *node) {
    bool varies = false, constant = false;
    for (int i = 0; i < node->input_count; i++) {
        if (node->reads[i] == LT_NO_VALUE || reads_only_sizes(node, i))
            continue;
        if (self->varies[index_of(self, node->reads[i])])
            varies = true;
        else
            constant |= i == 0 || !takes_settings(node);
    }
    for (int i = 0; i < node->output_count; i++)
        self->varies[index_of(self, node->first_output + i)] |= varies;
    return varies && constant;
}

/* ---- Sizes ---- */

enum { NO_AXIS = -1, OUT_OF_STEP = -2 };

static const lt_node *tensor_of(const comparison *self, const lt_lowering *lowering, int value) {
    return value == LT_NO_VALUE ? NULL : lt_main_frame(lowering)->values[index_of(self, value)].tensor;
}

/* The first axis whose size is in proportion to the batch's. It is OUT_OF_STEP if a size differs in any other way. */
static int batch_axis(const comparison *self, int value) {
    const lt_node *given = tensor_of(self, self->given, value), *traced = tensor_of(self, self->traced, value);
    if (!given || !traced || !self->varies[index_of(self, value)])
        return NO_AXIS;
    if (given->shape.rank != traced->shape.rank)
        return OUT_OF_STEP;
    int first = NO_AXIS;
    for (int axis = given->shape.rank - 1; axis >= 0; axis--) {
        int64_t size = given->shape.dims[axis], old = traced->shape.dims[axis];
        if (size == old)
            continue;
        if (size % self->given_size || old % self->traced_size || size / self->given_size != old / self->traced_size)
            return OUT_OF_STEP;
        first = axis;
    }
    return first;
}

/* Whether a Reshape leaves the batch on its axis. With the traced size written out, `view(len(x), -1)` moves it to a
 * later one. */
static bool keeps_outer_axes(const comparison *self, const lt_onnx_node *node, int axis) {
    const lt_shape *before = &tensor_of(self, self->given, node->reads[0])->shape;
    const lt_shape *after = &tensor_of(self, self->given, node->first_output)->shape;
    return axis == batch_axis(self, node->reads[0]) && memcmp(before->dims, after->dims, axis * sizeof(int64_t)) == 0;
}

static bool may_sum_samples(const lt_onnx_node *node) {
    static const char *const products[] = {"Einsum", "Gemm", "MatMul", NULL};
    return lt_is_one_of(node, products) || lt_starts_with(node->type, "Reduce");
}

static bool follows_batch(const comparison *self, const lt_onnx_node *node) {
    int axis = batch_axis(self, node->first_output);
    if (axis == OUT_OF_STEP)
        return false;
    if (axis >= 0)
        return strcmp(node->type, "Reshape") != 0 || keeps_outer_axes(self, node, axis);
    for (int i = 0; i < node->input_count && !may_sum_samples(node); i++)
        if (!reads_only_sizes(node, i) && batch_axis(self, node->reads[i]) != NO_AXIS)
            return false;
    return true;
}

/* ---- The graph ---- */

static bool has_inner_graph(const lt_onnx_node *node) {
    for (int i = 0; i < node->attributes.count; i++)
        if (node->attributes.items[i].type == LT_ATTRIBUTE_GRAPH)
            return true;
    return !node->entry;
}

static void check_nodes(const comparison *self) {
    const lt_onnx_graph *graph = &lt_as_onnx(self->given->model)->graph;
    const lt_parameters *parameters = self->given->training->parameters;
    for (int index = 0; index < graph->value_count; index++) {
        int item = lt_onnx_item_of(parameters, index);
        self->varies[index] = index < graph->input_count || (item >= 0 && item < parameters->count);
    }
    for (int n = 0; n < graph->order_count && lt_lowering_ok(self->given); n++) {
        const lt_onnx_node *node = &graph->nodes[graph->order[n]];
        const char *fault = has_inner_graph(node)           ? "has a graph inside it that may hold the size"
                            : mixes_in_constant(self, node) ? "computes with a constant, which may come from len(x)"
                            : !follows_batch(self, node)    ? "has a size or an index that does not follow the batch"
                                                            : NULL;
        if (fault)
            lt_graph_fail(&self->given->graph, LT_ERROR_DATA, "node '%.200s' (%s) %s", node->name, node->type, fault);
    }
}

/* The inputs as they are given, but with the first sizes that the model declares. NULL after a failure. */
static lt_given *traced_inputs(lt_lowering *lowering) {
    const int count = lowering->model->input_count;
    const lt_declared *declared = lowering->model->inputs;
    lt_given *inputs = lt_lowering_array(lowering, &lowering->zone, count, sizeof *inputs);
    for (int i = 0; inputs && i < count; i++) {
        inputs[i] = lowering->training->inputs[i];
        lt_shape *shape = &inputs[i].shape;
        if (declared[i].shape.rank < 1 || declared[i].shape.dims[0] < 0 || shape->rank > declared[i].shape.rank)
            continue;
        if (shape->rank < declared[i].shape.rank) /* a single sample, without its axis */
            memmove(shape->dims + 1, shape->dims, (size_t)shape->rank++ * sizeof *shape->dims);
        shape->dims[0] = declared[i].shape.dims[0];
    }
    return inputs;
}

static void compare_with_trace(comparison *self) {
    lt_lowering *given = self->given;
    const lt_given *inputs = traced_inputs(given);
    self->varies = lt_lowering_array(given, &given->zone, lt_as_onnx(given->model)->graph.value_count, sizeof(bool));
    if (!lt_lowering_ok(given) || lt_start_shape_lowering(given->model, inputs, given->eval, given->zone.heap,
                                                          &self->traced, &given->graph.error) != LT_OK)
        return;
    given->model->ops->lower(self->traced);
    if (lt_graph_status(&self->traced->graph, &given->graph.error) == LT_OK)
        check_nodes(self);
    lt_lowering_free(self->traced);
}

/* Finds the first input whose batch size is not the declared one, and keeps both sizes. False if there is none. */
static bool find_sizes(comparison *self) {
    const lt_model *model = self->given->model;
    for (int i = 0; i < model->input_count; i++) {
        const lt_shape *declared = &model->inputs[i].shape;
        self->traced_size = declared->rank > 0 ? declared->dims[0] : -1;
        self->given_size = self->given->inputs[i]->shape.dims[0];
        if (self->traced_size >= 0 && self->traced_size != self->given_size)
            return true;
    }
    return false;
}

void lt_onnx_check_batch(lt_lowering *lowering) {
    comparison self = {.given = lowering};
    if (!find_sizes(&self))
        return;
    int64_t least = lowering->training->parameters->least_batch;
    if (least == LT_ONLY_DECLARED_BATCH || self.given_size == 0 || self.traced_size == 0)
        lt_graph_fail(&lowering->graph, LT_ERROR_DATA, "what it computes depends on that size");
    else if (least == LT_BATCH_NOT_STATED)
        compare_with_trace(&self);
    else if (self.given_size < least)
        lt_graph_fail(&lowering->graph, LT_ERROR_DATA, "it needs at least %" PRId64 " samples", least);
}

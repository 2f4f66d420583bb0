#include "formats/onnx/training/candidates.h"

#include <string.h>

#include "formats/onnx/training/matching.h"
#include "formats/onnx/types.h"

#define FROM(input) (~0U << (input))
#define ONLY(input) (1U << (input))

/* How each operator reads its inputs. An input that is a size or an option is listed only if it may be a float, or be
 * computed from floats. */
static const struct {
    const char *type;
    unsigned inputs;
    int use;
} uses[] = {
    {"Conv", ONLY(1), LT_AS_FACTOR},
    {"Conv", ONLY(2), LT_AS_AFFINE},
    {"ConvTranspose", ONLY(1), LT_AS_FACTOR},
    {"ConvTranspose", ONLY(2), LT_AS_AFFINE},
    {"DeformConv", ONLY(1), LT_AS_FACTOR},
    {"DeformConv", ONLY(3), LT_AS_AFFINE},
    {"Einsum", FROM(0), LT_AS_FACTOR},
    {"Gemm", ONLY(0) | ONLY(1), LT_AS_FACTOR},
    {"Gemm", ONLY(2), LT_AS_AFFINE},
    {"MatMul", FROM(0), LT_AS_FACTOR},
    {"GRU", ONLY(1) | ONLY(2), LT_AS_FACTOR},
    {"GRU", ONLY(3), LT_AS_AFFINE},
    {"LSTM", ONLY(1) | ONLY(2), LT_AS_FACTOR},
    {"LSTM", ONLY(3) | ONLY(7), LT_AS_AFFINE},
    {"RNN", ONLY(1) | ONLY(2), LT_AS_FACTOR},
    {"RNN", ONLY(3), LT_AS_AFFINE},
    {"BatchNormalization", ONLY(1) | ONLY(2), LT_AS_AFFINE},
    {"GroupNormalization", FROM(1), LT_AS_AFFINE},
    {"InstanceNormalization", FROM(1), LT_AS_AFFINE},
    {"LayerNormalization", FROM(1), LT_AS_AFFINE},
    {"RMSNormalization", FROM(1), LT_AS_AFFINE},
    {"BatchNormalization", FROM(3), LT_AS_STATISTIC},
    {"ConstantOfShape", FROM(0), LT_AS_OPTION},
    {"Dropout", FROM(1), LT_AS_OPTION},
    {"Expand", FROM(1), LT_AS_OPTION},
    {"If", ONLY(0), LT_AS_OPTION},
    {"Loop", ONLY(0) | ONLY(1), LT_AS_OPTION},
    {"MelWeightMatrix", FROM(0), LT_AS_OPTION},
    {"NegativeLogLikelihoodLoss", FROM(1), LT_AS_OPTION},
    {"SoftmaxCrossEntropyLoss", FROM(1), LT_AS_OPTION},
    {"NonMaxSuppression", FROM(2), LT_AS_OPTION},
    {"OneHot", ONLY(1), LT_AS_OPTION},
    {"Pad", FROM(1), LT_AS_OPTION},
    {"Range", FROM(0), LT_AS_OPTION},
    {"Reshape", FROM(1), LT_AS_OPTION},
    {"Resize", FROM(1), LT_AS_OPTION},
    {"Slice", FROM(1), LT_AS_OPTION},
    {"Split", FROM(1), LT_AS_OPTION},
    {"Tile", FROM(1), LT_AS_OPTION},
    {"TopK", FROM(1), LT_AS_OPTION},
    {"Upsample", FROM(1), LT_AS_OPTION},
};

/* The uses of a node's output that are also uses of this input. */
static int inherited_uses(const lt_onnx_node *node, int input) {
    static const char *const copies[] = {"Identity", "Cast",      "Expand",    "Tile", "Reshape",
                                         "Squeeze",  "Unsqueeze", "Transpose", NULL};
    static const char *const opaque[] = {"Shape", "Size", "Conv", "ConvTranspose", "Gemm", "MatMul", NULL};
    if (lt_is_one_of(node, opaque) || (input == 1 && strcmp(node->type, "CastLike") == 0))
        return 0;
    return input == 0 && lt_is_one_of(node, copies) ? ~LT_AS_OPERAND : LT_AS_OPTION;
}

static bool in_training_mode(const lt_onnx_node *node) {
    const lt_onnx_attribute *mode = lt_onnx_attribute_named(&node->attributes, "training_mode");
    return mode ? mode->type != LT_ATTRIBUTE_INT || *(const int64_t *)mode->data != 0 : node->output_count > 1;
}

static bool stops_gradient(const lt_onnx_node *node) {
    return lt_onnx_attribute_named(&node->attributes, LT_ONNX_STOP_GRADIENT) != NULL;
}

static int direct_uses(const lt_onnx_node *node, int input) {
    for (int i = 0; i < LT_COUNT(uses) && input < 32; i++)
        if (uses[i].inputs & ONLY(input) && strcmp(node->type, uses[i].type) == 0)
            return uses[i].use | (uses[i].use == LT_AS_STATISTIC && in_training_mode(node) ? LT_AS_MOVED : 0);
    return 0;
}

static void add_uses(lt_parameter_search *search, int value, int more) {
    if (value != LT_NO_VALUE)
        search->uses[value] |= (unsigned char)more;
}

static void find_uses(lt_parameter_search *search, const lt_onnx_graph *graph);

static void find_uses_in_call(lt_parameter_search *search, const lt_onnx_node *node) {
    const lt_onnx_graph *body = &node->function->body;
    memset(search->uses + body->first_value, 0, (size_t)body->value_count);
    for (int i = 0; i < node->output_count && i < body->output_count; i++)
        add_uses(search, body->outputs[i], search->uses[node->first_output + i]);
    find_uses(search, body);
    for (int i = 0; i < node->input_count && i < body->input_count; i++)
        add_uses(search, node->reads[i], search->uses[body->first_value + i]);
}

static bool is_tie(const lt_parameter_search *search, const lt_onnx_graph *graph, const lt_onnx_node *node) {
    return graph == &search->model->graph && lt_weight_candidate_at(search, node->first_output);
}

/* Opening the model has bounded the depth and the number of the nodes that this visits. */
static void find_uses(lt_parameter_search *search, const lt_onnx_graph *graph) {
    for (int n = graph->order_count - 1; n >= 0; n--) {
        const lt_onnx_node *node = &graph->nodes[graph->order[n]];
        if (!node->entry) {
            find_uses_in_call(search, node);
            continue;
        }
        for (int i = 0; i < node->attributes.count; i++)
            if (node->attributes.items[i].type == LT_ATTRIBUTE_GRAPH)
                find_uses(search, node->attributes.items[i].data);
        for (int i = 0; i < node->input_count && !is_tie(search, graph, node); i++) {
            int inherited = search->uses[node->first_output] & inherited_uses(node, i);
            add_uses(search, node->reads[i],
                     direct_uses(node, i) | inherited | (stops_gradient(node) ? 0 : LT_AS_OPERAND));
        }
    }
}

static void find_initializers(lt_parameter_search *search) {
    const lt_onnx_graph *graph = &search->model->graph;
    for (int i = 0; i < graph->initializer_count; i++) {
        lt_dtype dtype;
        if (lt_onnx_dtype(graph->initializers[i].type, &dtype) && lt_dtype_is_float(dtype))
            search->items[graph->input_count + i].initializer = &graph->initializers[i];
    }
    for (int n = 0; n < graph->order_count; n++) {
        const lt_onnx_node *node = &graph->nodes[graph->order[n]];
        if (!node->entry || strcmp(node->type, "Identity") != 0 || node->input_count != 1 || node->output_count != 1)
            continue;
        const lt_weight_candidate *named = lt_weight_candidate_at(search, node->reads[0]);
        if (named && !stops_gradient(node) && named->initializer->role == LT_TENSOR_AS_IN_MODEL)
            search->items[node->first_output - graph->first_value].initializer = named->initializer;
    }
}

static void find_addends(lt_parameter_search *search) {
    static const char *const products[] = {"Conv", "ConvTranspose", "Gemm", "MatMul", NULL};
    const lt_onnx_graph *graph = &search->model->graph;
    for (int n = 0; n < graph->order_count; n++) {
        const lt_onnx_node *node = &graph->nodes[graph->order[n]];
        if (node->input_count != 2 || node->reads[0] == LT_NO_VALUE || node->reads[1] == LT_NO_VALUE)
            continue;
        search->items[node->first_output - graph->first_value].lacks_bias = lt_is_one_of(node, products);
        for (int i = 0; i < 2 && strcmp(node->type, "Add") == 0; i++)
            if (search->items[node->reads[i] - graph->first_value].lacks_bias)
                add_uses(search, node->reads[1 - i], LT_AS_ADDEND);
    }
}

void lt_find_candidates(lt_parameter_search *search) {
    find_initializers(search);
    find_addends(search);
    find_uses(search, &search->model->graph);
}

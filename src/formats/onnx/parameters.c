/* Finds a model's parameters. ONNX does not mark them, so they are told from other constants by what reads them. */
#include <string.h>

#include "formats/onnx/fields.h"
#include "formats/onnx/model.h"
#include "formats/training.h"

/* ---- What each value is read as ---- */

enum { AS_WEIGHT = 1, AS_STATISTIC = 2, AS_MOVED = 4, AS_OPTION = 8 };

#define FROM(input) (~0U << (input))
#define ONLY(input) (1U << (input))

/* Options whose values lowering has to know are listed if they may be floats, or computed from floats. */
static const struct {
    const char *type;
    unsigned inputs;
    int use;
} uses[] = {
    {"Conv", FROM(1), AS_WEIGHT},
    {"ConvTranspose", FROM(1), AS_WEIGHT},
    {"Gemm", FROM(0), AS_WEIGHT},
    {"MatMul", FROM(0), AS_WEIGHT},
    {"BatchNormalization", FROM(3), AS_STATISTIC},
    {"ConstantOfShape", FROM(0), AS_OPTION},
    {"Dropout", FROM(1), AS_OPTION},
    {"Expand", FROM(1), AS_OPTION},
    {"If", ONLY(0), AS_OPTION},
    {"Loop", ONLY(0) | ONLY(1), AS_OPTION},
    {"NonMaxSuppression", FROM(2), AS_OPTION},
    {"OneHot", ONLY(1), AS_OPTION},
    {"Pad", FROM(1), AS_OPTION},
    {"Range", FROM(0), AS_OPTION},
    {"Reshape", FROM(1), AS_OPTION},
    {"Resize", FROM(1), AS_OPTION},
    {"Slice", FROM(1), AS_OPTION},
    {"Split", FROM(1), AS_OPTION},
    {"Tile", FROM(1), AS_OPTION},
    {"TopK", FROM(1), AS_OPTION},
    {"Upsample", FROM(1), AS_OPTION},
};

static bool is_one_of(const lt_onnx_node *node, const char *const *types) {
    while (*types && strcmp(node->type, *types) != 0)
        types++;
    return *types != NULL;
}

/* The uses of a node's output that are also uses of this input. */
static int inherited_uses(const lt_onnx_node *node, int input) {
    static const char *const copies[] = {"Identity", "Cast", "Expand", "Tile", "Reshape", NULL};
    static const char *const opaque[] = {"Shape", "Size", "Conv", "ConvTranspose", "Gemm", "MatMul", NULL};
    if (is_one_of(node, opaque) || (input == 1 && strcmp(node->type, "CastLike") == 0))
        return 0;
    return input == 0 && is_one_of(node, copies) ? ~0 : AS_OPTION;
}

static const lt_onnx_attribute *attribute_of(const lt_onnx_node *node, const char *name) {
    for (int i = 0; i < node->attributes.count; i++)
        if (strcmp(node->attributes.items[i].name, name) == 0)
            return &node->attributes.items[i];
    return NULL;
}

static bool in_training_mode(const lt_onnx_node *node) {
    const lt_onnx_attribute *mode = attribute_of(node, "training_mode");
    return mode ? mode->type != LT_ATTRIBUTE_INT || *(const int64_t *)mode->data != 0 : node->output_count > 1;
}

static int direct_uses(const lt_onnx_node *node, int input) {
    for (int i = 0; i < LT_COUNT(uses) && input < 32; i++)
        if (uses[i].inputs & ONLY(input) && strcmp(node->type, uses[i].type) == 0)
            return uses[i].use | (uses[i].use == AS_STATISTIC && in_training_mode(node) ? AS_MOVED : 0);
    return 0;
}

typedef struct finder {
    const lt_onnx *model;
    lt_zone *zone;
    lt_proto proto;
    unsigned char *uses;  /* for each value of the model */
    int *origin;          /* for each value of the main graph: the initializer that it is or names; or -1 */
    lt_span *names;       /* likewise, where it has an origin */
    bool folded, renamed; /* a BatchNorm into its convolution; a weight, by the exporter */
} finder;

static void add_uses(finder *f, int value, int more) {
    if (value != LT_NO_VALUE)
        f->uses[value] |= (unsigned char)more;
}

static void find_uses(finder *f, const lt_onnx_graph *graph);

static void find_uses_in_call(finder *f, const lt_onnx_node *node) {
    const lt_onnx_graph *body = &node->function->body;
    memset(f->uses + body->first_value, 0, (size_t)body->value_count);
    for (int i = 0; i < node->output_count && i < body->output_count; i++)
        add_uses(f, body->outputs[i], f->uses[node->first_output + i]);
    find_uses(f, body);
    for (int i = 0; i < node->input_count && i < body->input_count; i++)
        add_uses(f, node->reads[i], f->uses[body->first_value + i]);
}

static bool is_tie(const finder *f, const lt_onnx_graph *graph, const lt_onnx_node *node) {
    return graph == &f->model->graph && f->origin[node->first_output - graph->first_value] >= 0;
}

/* Opening the model has bounded the depth and the number of the nodes that this visits. */
static void find_uses(finder *f, const lt_onnx_graph *graph) {
    for (int n = graph->order_count - 1; n >= 0; n--) {
        const lt_onnx_node *node = &graph->nodes[graph->order[n]];
        if (!node->entry) {
            find_uses_in_call(f, node);
            continue;
        }
        for (int i = 0; i < node->attributes.count; i++)
            if (node->attributes.items[i].type == LT_ATTRIBUTE_GRAPH)
                find_uses(f, node->attributes.items[i].data);
        for (int i = 0; i < node->input_count && !is_tie(f, graph, node); i++)
            add_uses(f, node->reads[i], direct_uses(node, i) | (f->uses[node->first_output] & inherited_uses(node, i)));
    }
}

/* ---- Candidates and their names ---- */

static void find_origins(finder *f) {
    const lt_onnx_graph *graph = &f->model->graph;
    for (int value = 0; value < graph->value_count; value++)
        f->origin[value] = -1;
    for (int i = 0; i < graph->initializer_count; i++) {
        lt_dtype dtype;
        if (lt_onnx_dtype(graph->initializers[i].type, &dtype) && lt_dtype_is_float(dtype))
            f->origin[graph->input_count + i] = i;
    }
    for (int n = 0; n < graph->order_count; n++) {
        const lt_onnx_node *node = &graph->nodes[graph->order[n]];
        if (node->entry && strcmp(node->type, "Identity") == 0 && node->input_count == 1 && node->output_count == 1 &&
            node->reads[0] != LT_NO_VALUE && !attribute_of(node, LT_ONNX_STOP_GRADIENT))
            f->origin[node->first_output - graph->first_value] = f->origin[node->reads[0] - graph->first_value];
    }
}

/* The dynamo exporter leaves a convolution with the output of the BatchNorm that it has folded into it. */
static bool took_over_output(finder *f, const lt_onnx_node *node, lt_span output) {
    static const char mark[] = "getitem";
    char start[sizeof mark] = "";
    if (strncmp(node->type, "Conv", 4) == 0)
        lt_proto_read(&f->proto, (lt_span){output.at, lt_min(output.end, output.at + (int64_t)sizeof mark - 1)}, start);
    return strcmp(start, mark) == 0;
}

/* The model keeps no names of values, since only training needs them. */
static void find_names(finder *f) {
    const lt_onnx_graph *graph = &f->model->graph;
    lt_span message = f->model->graph_message;
    int initializers = 0, nodes = 0;
    for (lt_field field; lt_proto_next(&f->proto, &message, &field);) {
        if (field.number == GRAPH_INITIALIZER && initializers < graph->initializer_count)
            f->names[graph->input_count + initializers++] = lt_proto_last(&f->proto, field.span, TENSOR_NAME).span;
        if (field.number != GRAPH_NODE || nodes == graph->node_count)
            continue;
        const lt_onnx_node *node = &graph->nodes[nodes++];
        lt_span output = lt_proto_last(&f->proto, field.span, NODE_OUTPUT).span;
        if (node->output_count == 1)
            f->names[node->first_output - graph->first_value] = output;
        f->folded |= took_over_output(f, node, output);
    }
}

/* ---- The list ---- */

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* Some exporters and simplifiers make initializers of the numbers in a model's code, under names like these. */
static bool named_as_constant(const char *name) {
    bool numbered = starts_with(name, "val_") && name[4 + strspn(name + 4, "0123456789")] == '\0';
    return numbered || starts_with(name, "scalar_tensor") || starts_with(name, "const_fold_opt") ||
           strstr(name, "Constant_");
}

/* Describes a candidate, and returns whether it is a parameter. */
static bool describe(finder *f, int value, lt_parameter *item) {
    const lt_onnx_graph *graph = &f->model->graph;
    lt_onnx_stored(&graph->initializers[f->origin[value]], &item->tensor);
    char *name = lt_zone_array(f->zone, lt_span_bytes(f->names[value]) + 1, 1);
    if (!name) {
        lt_out_of_memory(&f->proto.error);
        return false;
    }
    lt_proto_read(&f->proto, f->names[value], name);
    item->tensor.name = name;

    int use = f->uses[graph->first_value + value];
    if (use & AS_OPTION || (named_as_constant(name) && !(use & AS_WEIGHT)))
        return false;
    /* A frozen BatchNorm may be spelled out in arithmetic. */
    item->statistic = use & AS_STATISTIC || ends_with(name, "running_mean") || ends_with(name, "running_var");
    item->moves = use & AS_MOVED;
    f->folded |= starts_with(name, "onnx::Conv");
    f->renamed |= starts_with(name, "onnx::") || named_as_constant(name);
    return true;
}

#define HOW_TO_EXPORT                                                                                                  \
    "export it with torch.onnx.export(model.train(), ..., dynamo=False, training=torch.onnx.TrainingMode.TRAINING, "   \
    "do_constant_folding=False)"

static const char *warning_of(const finder *f) {
    if (f->folded)
        return "the model was exported in inference mode, with BatchNorm folded into its convolutions, so it trains "
               "without BatchNorm and its weights will not fit load_state_dict; " HOW_TO_EXPORT;
    if (f->renamed)
        return "the exporter has folded and renamed some weights, so they will not fit load_state_dict; " HOW_TO_EXPORT;
    return NULL;
}

static void list(finder *f, lt_parameters *parameters) {
    const int values = f->model->graph.value_count;
    int end = 0;
    for (int value = 0; value < values; value++)
        end += f->origin[value] >= 0;
    lt_parameter *items = LT_NEW(f->zone, lt_parameter, end);
    int *item_of = LT_NEW(f->zone, int, values);
    if (!items || !item_of)
        lt_out_of_memory(&f->proto.error);
    for (int value = 0; value < values && lt_proto_ok(&f->proto); value++) {
        item_of[value] = -1;
        if (f->origin[value] < 0)
            continue;
        lt_parameter item = {0};
        item_of[value] = describe(f, value, &item) ? parameters->count++ : --end;
        items[item_of[value]] = item;
    }
    parameters->items = items;
    parameters->item_of = item_of;
    parameters->warning = warning_of(f);
}

static lt_status find_parameters(const lt_onnx *model, lt_zone *zone, lt_zone *work, lt_parameters *parameters,
                                 lt_error *error) {
    finder *f = LT_NEW(work, finder, 1);
    if (!f)
        return lt_out_of_memory(error);
    f->model = model;
    f->zone = zone;
    f->proto.file = model->files[0];
    f->uses = LT_NEW(work, unsigned char, model->value_count);
    f->origin = LT_NEW(work, int, model->graph.value_count);
    f->names = LT_NEW(work, lt_span, model->graph.value_count);
    if (!f->uses || !f->origin || !f->names)
        return lt_out_of_memory(error);
    find_origins(f);
    find_uses(f, &model->graph);
    find_names(f);
    list(f, parameters);
    return lt_proto_status(&f->proto, error);
}

lt_status lt_onnx_parameters(const lt_onnx *model, lt_zone *zone, lt_parameters *parameters, lt_error *error) {
    *parameters = (lt_parameters){0};
    lt_zone work = {.heap = zone->heap};
    lt_status status = find_parameters(model, zone, &work, parameters, error);
    lt_zone_release(&work);
    return status;
}

#include "formats/onnx/operators/nchwc_block.h"

#include "formats/onnx/types.h"

/* The functions that look for evidence return one of the sizes, or UNKNOWN. */
enum { UNKNOWN = 0, NARROW = 8, WIDE = 16 };

static bool is_blocked_operator(const lt_onnx_node *node) {
    return strncmp(node->type, LT_NCHWC_DOMAIN, sizeof LT_NCHWC_DOMAIN - 1) == 0;
}

static bool is(const lt_onnx_node *node, const char *type) {
    return node && strcmp(node->type, type) == 0;
}

static int64_t integer_attribute(const lt_onnx_node *node, const char *name, int64_t fallback) {
    const lt_onnx_attribute *found = lt_onnx_attribute_named(&node->attributes, name);
    return found && found->type == LT_ATTRIBUTE_INT ? *(const int64_t *)found->data : fallback;
}

/* Returns NULL unless the input is an initializer of this type and rank. */
static const lt_onnx_tensor *stored_input(const lt_onnx_graph *graph, const lt_onnx_node *node, int input,
                                          lt_dtype dtype, int rank) {
    int index = input < node->input_count ? node->reads[input] - graph->first_value - graph->input_count : -1;
    const lt_onnx_tensor *tensor = index >= 0 && index < graph->initializer_count ? &graph->initializers[index] : NULL;
    return tensor && tensor->type == lt_onnx_type_of(dtype) && tensor->rank == rank ? tensor : NULL;
}

/* A tensor that cannot be read is no evidence. A run reports the failure. */
static bool read_bytes(const lt_onnx_tensor *tensor, int64_t offset, void *to, int64_t bytes) {
    if (tensor->memory)
        return memcpy(to, (const char *)tensor->memory + offset, (size_t)bytes);
    return tensor->file && lt_file_read(tensor->file, tensor->offset + offset, to, bytes, NULL) == LT_OK;
}

/* Follows first inputs back from the node at `position` in the order, to the nearest node that decides their channels:
 * a Concat, or a convolution or reordering of the layout. Returns NULL if there is none within reach. */
static const lt_onnx_node *origin_of_input(const lt_onnx_graph *graph, int position) {
    enum { REACH = 256 };
    const lt_onnx_node *reader = &graph->nodes[graph->order[position]];
    for (int at = position - 1; at >= 0 && at >= position - REACH && reader->input_count > 0; at--) {
        const lt_onnx_node *node = &graph->nodes[graph->order[at]];
        if (node->output_count == 0 || node->first_output != reader->reads[0])
            continue;
        if (is(node, "Concat") || is(node, LT_NCHWC_DOMAIN "Conv") || is(node, LT_NCHWC_DOMAIN "ReorderInput") ||
            is(node, LT_NCHWC_DOMAIN "ReorderOutput"))
            return node;
        if (is(node, "Add") || is(node, "Sum") || is(node, "Mul"))
            return NULL; /* The first input might be broadcast. */
        reader = node;
    }
    return NULL;
}

/* ---- Evidence ---- */

/* Filters come in whole blocks, and so do their inputs, unless those are fewer than a block and read a plain tensor. */
static int shown_by_shape(const lt_onnx_graph *graph, int position, const lt_onnx_tensor *filters) {
    const lt_onnx_node *conv = &graph->nodes[graph->order[position]];
    int64_t outputs = filters->dims[0], inputs = filters->dims[1], groups = integer_attribute(conv, "group", 1);
    if (outputs % WIDE != 0 || (inputs > WIDE && inputs % WIDE != 0))
        return NARROW;
    if (groups > 1)
        return inputs == NARROW || (inputs > 1 && outputs / groups % WIDE != 0) ? NARROW : UNKNOWN;
    if (inputs != NARROW)
        return inputs > NARROW && inputs < WIDE ? WIDE : UNKNOWN;
    const lt_onnx_node *origin = origin_of_input(graph, position);
    bool is_plain = conv->reads[0] - graph->first_value < graph->input_count && conv->reads[0] >= graph->first_value;
    return is(origin, LT_NCHWC_DOMAIN "ReorderInput")                ? NARROW
           : is_plain || is(origin, LT_NCHWC_DOMAIN "ReorderOutput") ? WIDE
                                                                     : UNKNOWN;
}

/* Whether the last `padding` filters are zeros, if the filters are stored in blocks of this size. */
static bool is_padded(const lt_onnx_tensor *filters, int block, int padding) {
    float values[64 * WIDE];
    int64_t each = filters->dims[1] * filters->dims[2] * filters->dims[3], end = filters->dims[0] * each;
    for (int64_t at = end - block * each, count; padding < block && at < end; at += count) {
        count = lt_min(LT_COUNT(values), end - at);
        if (!read_bytes(filters, at * (int64_t)sizeof(float), values, count * (int64_t)sizeof(float)))
            return false;
        for (int i = 0; i < count; i++)
            if (i % block >= block - padding && values[i] != 0)
                return false;
    }
    return padding < block;
}

/* The bias shows how many filters are padding, since its order does not depend on the blocks. The zeros of those
 * filters lie in other places for each size. */
static int shown_by_zeros(const lt_onnx_tensor *filters, const lt_onnx_tensor *bias) {
    float last[WIDE];
    if (!bias || bias->dims[0] != filters->dims[0] || bias->dims[0] < WIDE ||
        !read_bytes(bias, (bias->dims[0] - WIDE) * (int64_t)sizeof(float), last, sizeof last))
        return UNKNOWN;
    int padding = 0;
    while (padding < WIDE && last[WIDE - 1 - padding] == 0)
        padding++;
    bool narrow = padding > 0 && is_padded(filters, NARROW, padding);
    bool wide = padding > 0 && is_padded(filters, WIDE, padding);
    return narrow == wide ? UNKNOWN : narrow ? NARROW : WIDE;
}

/* Less than a block is padding. */
static int shown_by_cropping(const lt_onnx_graph *graph, int position) {
    const lt_onnx_node *conv = origin_of_input(graph, position);
    const lt_onnx_tensor *filters = is(conv, LT_NCHWC_DOMAIN "Conv") ? stored_input(graph, conv, 1, LT_F32, 4) : NULL;
    int64_t kept = integer_attribute(&graph->nodes[graph->order[position]], "channels", INT64_MAX);
    return filters && kept <= filters->dims[0] - NARROW ? WIDE : UNKNOWN;
}

/* To broadcast, ONNX Runtime splits the blocks off as a fifth axis. */
static int shown_by_split(const lt_onnx_graph *graph, int position) {
    const lt_onnx_tensor *shape = stored_input(graph, &graph->nodes[graph->order[position]], 1, LT_I64, 1);
    int64_t sizes[5];
    if (!shape || shape->dims[0] != LT_COUNT(sizes) || !is(origin_of_input(graph, position), LT_NCHWC_DOMAIN "Conv") ||
        !read_bytes(shape, 0, sizes, sizeof sizes))
        return UNKNOWN;
    return sizes[4] == NARROW || sizes[4] == WIDE ? (int)sizes[4] : UNKNOWN;
}

static int shown_by_node(const lt_onnx_graph *graph, int position) {
    const lt_onnx_node *node = &graph->nodes[graph->order[position]];
    if (is(node, LT_NCHWC_DOMAIN "ReorderOutput"))
        return shown_by_cropping(graph, position);
    if (is(node, "Reshape"))
        return shown_by_split(graph, position);
    const lt_onnx_tensor *filters = is(node, LT_NCHWC_DOMAIN "Conv") ? stored_input(graph, node, 1, LT_F32, 4) : NULL;
    if (!filters)
        return UNKNOWN;
    int block = shown_by_shape(graph, position, filters);
    return block ? block : shown_by_zeros(filters, stored_input(graph, node, 2, LT_F32, 1));
}

/* ---- The model ---- */

typedef struct survey {
    bool in_layout, has_filters;
    int block; /* The first evidence decides. The lowering refuses a node that does not fit it. */
} survey;

static void look_through(const lt_onnx_graph *graph, survey *found) {
    for (int position = 0; position < graph->order_count && !found->block; position++) {
        const lt_onnx_node *node = &graph->nodes[graph->order[position]];
        found->in_layout |= is_blocked_operator(node);
        found->has_filters |= is(node, LT_NCHWC_DOMAIN "Conv");
        if (found->in_layout)
            found->block = shown_by_node(graph, position);
        for (int i = 0; i < node->attributes.count; i++)
            if (node->attributes.items[i].type == LT_ATTRIBUTE_GRAPH)
                look_through(node->attributes.items[i].data, found);
    }
}

lt_status lt_find_channel_block(lt_onnx_model *model, lt_error *error) {
    survey found = {0};
    look_through(&model->graph, &found);
    if (found.has_filters && !found.block)
        return lt_fail(error, LT_ERROR_DATA,
                       "%s: ONNX Runtime has reordered its filters into the NCHWc layout, and the file does not show "
                       "whether into blocks of 8 or of 16 channels; use the original model, or one that was saved with "
                       "ORT_ENABLE_EXTENDED",
                       model->base.name);
    /* Without filters only the padding depends on the size, and whatever fits wide blocks also fits narrow ones. */
    model->channel_block = found.in_layout && !found.block ? NARROW : found.block;
    return LT_OK;
}

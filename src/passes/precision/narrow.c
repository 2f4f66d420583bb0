#include "passes/precision/narrow.h"

#include <math.h>

#include "ops/attention/gradient.h"
#include "ops/conv/conv.h"
#include "ops/conv/filter_gradient.h"
#include "ops/copy/copy.h"
#include "ops/elementwise/expression.h"
#include "ops/reduce/reduce.h"
#include "ops/window/pool.h"
#include "ops/window/resample.h"

#define LARGEST_F16 65504

typedef struct entry {
    bool from_product; /* The tensor is a product's result, or flows from one. */
    bool to_product;   /* The tensor flows into a product. */
    bool operand;      /* The tensor is a direct operand of a product. */
    bool exact;        /* Some reader needs the tensor in float32. */

    /* A comparison reads the tensor, or elements picked from it. A tensor that picks elements must then not round them:
     * a max pool's indices, for one, are found by comparing the pool's result with its input. */
    bool compared;
} entry;

typedef struct narrower {
    lt_rewrite *rewrite;
    entry *entries;
} narrower;

static bool is_product(const lt_node *node) {
    return node->op == &lt_op_filter_gradient || lt_node_reads_packed(node);
}

/* True if a float32 operand flows into the node: it is neither broadcast nor reduced, and is not a product's factor of
 * another shape. */
static bool flows(const lt_node *node, int input) {
    const lt_node *operand = node->inputs[input];
    if (operand->dtype != LT_F32 || node->dtype != LT_F32)
        return false;
    if (node->op == &lt_op_map || is_product(node))
        return lt_shape_equal(&operand->shape, &node->shape);
    return node->op != &lt_op_reduce;
}

/* True if a slice pads with a finite number that float16 cannot hold, such as the lowest float32 before a max pool. */
static bool fills_out_of_range(const lt_node *slice) {
    float size = slice->dtype == LT_F32 ? fabsf(lt_slice_fill_value(slice)) : 0;
    return size > LARGEST_F16 && isfinite(size);
}

/* True if the node needs this operand in float32. One such operand is the scores under a softmax: they may hold masks
 * far outside float16's range, and their errors grow with their size. */
static bool needs_exact(const lt_node *node, int input) {
    if (node->op == &lt_op_reduce)
        return ((const lt_reduce_attrs *)node->attrs)->cancels;
    if (node->op == &lt_op_slice)
        return fills_out_of_range(node);
    if (node->op == &lt_op_attention || node->op == &lt_op_attention_gradient) /* Its biases and its statistics. */
        return input >= LT_FIRST_EDIT_INPUT && (node->op == &lt_op_attention || input != lt_first_gradient_input(node));
    bool is_bias = is_product(node) && input > 1 && !flows(node, input);
    return is_bias || (node->op->typing == LT_TYPES_FIXED && node->op != &lt_op_map) || node->op == &lt_op_pack_filters;
}

static bool compares(const lt_node *node, int input) {
    if (node->op != &lt_op_map)
        return false;
    const lt_expression *expression = node->attrs;
    for (const lt_term *term = expression->terms; term < expression->terms + expression->term_count; term++)
        if (lt_function_compares(term->function) && (term->operands[0] == input || term->operands[1] == input))
            return true;
    return false;
}

static bool may_pick(const lt_node *node) {
    return node->op->typing == LT_TYPES_COPIED || node->op == &lt_op_transpose || node->op == &lt_op_pool ||
           node->op == &lt_op_resample;
}

static void mark_operands(const narrower *n, const lt_node *node) {
    const entry *e = &n->entries[node->id];
    for (int i = 0; i < node->input_count; i++) {
        entry *operand = &n->entries[node->inputs[i]->id];
        bool multiplied = node->op->packs || (is_product(node) && i < 2);
        bool passes = is_product(node) ? !e->exact : e->to_product;
        operand->operand |= multiplied;
        operand->to_product |= multiplied || (passes && flows(node, i));
        operand->exact |= needs_exact(node, i) || (e->exact && node->op->typing == LT_TYPES_COPIED);
        operand->compared |= compares(node, i) || (e->compared && may_pick(node));
    }
}

static void mark(const narrower *n) {
    const lt_graph *graph = n->rewrite->from;
    for (int i = 0; i < graph->output_count; i++)
        n->entries[graph->outputs[i].node->id].exact = true;
    for (int id = graph->node_count - 1; id >= 0; id--)
        if (n->rewrite->uses[id])
            mark_operands(n, graph->nodes[id]);
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        n->entries[id].from_product = is_product(node);
        for (int i = 0; i < node->input_count; i++)
            n->entries[id].from_product |= n->entries[node->inputs[i]->id].from_product && flows(node, i);
    }
}

/* Returns the precision of the node's layer. A map that ends by widening a 16-bit value gets that 16-bit type instead,
 * since storing its result in that type loses nothing. */
static lt_dtype own_precision(const lt_node *node) {
    if (node->op != &lt_op_map)
        return node->precision;
    const lt_expression *expression = node->attrs;
    const lt_term *last = &expression->terms[expression->term_count - 1];
    lt_dtype before = lt_operand_dtype(node, last);
    return last->function == LT_FN_CAST && lt_dtype_is_half(before) ? before : node->precision;
}

static lt_dtype wanted_precision(const narrower *n, const lt_node *node) {
    static const lt_dtype types[] = {
        [LT_PRECISION_FP32] = LT_F32, [LT_PRECISION_BF16] = LT_BF16, [LT_PRECISION_FP16] = LT_F16};
    return n->rewrite->precision == LT_PRECISION_OF_MODEL ? own_precision(node) : types[n->rewrite->precision];
}

/* Returns the type in which to store the result of a map, or of a primitive that can convert its output. */
static lt_dtype kept_type(const narrower *n, const lt_node *node, lt_node *const *inputs) {
    const entry *e = &n->entries[node->id];
    if (node->op->packs)
        return wanted_precision(n, node);
    if (node->dtype != LT_F32 || node->constant || e->exact)
        return node->dtype;
    if (e->compared && may_pick(node))
        return inputs[0]->dtype;
    bool filters_halves = node->op->typing == LT_TYPES_CONVERTED && lt_dtype_is_half(inputs[0]->dtype);
    bool of_loss = node->layer == LT_NO_LAYER;
    bool narrows = is_product(node) || filters_halves || e->operand || (e->from_product && e->to_product && !of_loss);
    return narrows ? wanted_precision(n, node) : LT_F32;
}

/* Merges a cast and a map. If the expression has no room for another term, the two stay separate nodes. */
static lt_node *merged_or_not(lt_graph *graph, lt_node *reader, const lt_node *inner) {
    lt_node *merged = lt_map_merge(graph, reader, inner);
    return merged ? merged : reader;
}

static lt_node *narrow_map(const narrower *n, const lt_node *map, lt_node **inputs) {
    lt_graph *graph = n->rewrite->to;
    lt_dtype dtype = kept_type(n, map, inputs);
    lt_node *casts[LT_MAX_INPUTS];
    for (int i = 0; i < map->input_count; i++)
        casts[i] = lt_cast(graph, inputs[i], map->inputs[i]->dtype);
    lt_node *result = lt_graph_clone(graph, map, casts);
    for (int i = 0; i < map->input_count; i++)
        if (casts[i] != inputs[i])
            result = merged_or_not(graph, result, casts[i]);
    if (dtype == map->dtype)
        return result;
    graph->precision = dtype;
    return merged_or_not(graph, lt_cast(graph, result, dtype), result);
}

/* A copy's result has the type of its operands. If the parts of a concatenation differ in type, they are cast to
 * one. */
static lt_node *narrow_copy(const narrower *n, const lt_node *node, lt_node **inputs) {
    lt_dtype dtype = inputs[0]->dtype;
    for (int i = 1; i < node->input_count; i++)
        if (flows(node, i) && inputs[i]->dtype != inputs[0]->dtype)
            dtype = n->entries[node->id].to_product && !n->entries[node->id].exact ? wanted_precision(n, node) : LT_F32;
    n->rewrite->to->precision = lt_dtype_is_half(dtype) ? dtype : LT_F32;
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = flows(node, i) ? lt_cast(n->rewrite->to, inputs[i], dtype) : inputs[i];
    return lt_clone_retyped(n->rewrite->to, node, inputs);
}

/* Returns the 16-bit operand if the node is only a cast of it to float32, and otherwise the node itself. */
static lt_node *before_widening(lt_node *node) {
    bool widens = lt_map_function(node) == LT_FN_CAST && node->dtype == LT_F32;
    return widens && lt_dtype_is_half(node->inputs[0]->dtype) ? node->inputs[0] : node;
}

static lt_node *narrow_node(const narrower *n, const lt_node *node) {
    lt_node *inputs[LT_MAX_INPUTS];
    lt_rewrite_inputs(n->rewrite, node, inputs);
    if (node->op == &lt_op_map)
        return narrow_map(n, node, inputs);
    if (node->op->typing == LT_TYPES_COPIED)
        return narrow_copy(n, node, inputs);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = needs_exact(node, i) ? inputs[i] : before_widening(inputs[i]);
    lt_node *result = lt_graph_clone(n->rewrite->to, node, inputs);
    if (result && node->op->typing == LT_TYPES_CONVERTED)
        result->dtype = kept_type(n, node, inputs);
    if (result && result->dtype != node->dtype)
        result->precision = result->dtype;
    if (result && node->op == &lt_op_filter_gradient) /* It has no packed operand to tell the type of its factors. */
        result->precision = wanted_precision(n, node);
    return result;
}

void lt_narrow_tensors(lt_rewrite *rewrite) {
    narrower n = {rewrite, LT_PER_NODE(rewrite, entry)};
    if (!n.entries)
        return;
    mark(&n);
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));)
        rewrite->replacement[node->id] = narrow_node(&n, node);
    lt_rewrite_outputs(rewrite);
}

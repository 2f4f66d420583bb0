#include "passes/quantised/patterns.h"

#include <math.h>

#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"

static bool only_arranges(const lt_node *node) {
    return node->op == &lt_op_reshape || node->op == &lt_op_transpose || node->op == &lt_op_slice;
}

static bool widens_codes(const lt_node *node) {
    return lt_map_function(node) == LT_FN_CAST && node->dtype == LT_F32 && lt_dtype_is_byte(node->inputs[0]->dtype);
}

static bool is_code(float value, lt_dtype dtype) {
    return value == floorf(value) && value >= lt_lowest_code(dtype) && value <= lt_highest_code(dtype);
}

static bool holds_codes(const lt_node *node, lt_dtype dtype) {
    for (; only_arranges(node); node = node->inputs[0])
        if (node->op == &lt_op_slice && !is_code(lt_slice_fill_value(node), dtype))
            return false;
    const lt_source *source = lt_node_source(node);
    if (!source || !source->literal)
        return widens_codes(node) && node->inputs[0]->dtype == dtype;
    for (int64_t i = 0; i < lt_shape_elements(&node->shape); i++)
        if (!is_code(((const float *)source->storage.memory)[i], dtype))
            return false;
    return true;
}

/* If `*node` is function(tensor, parameter), moves `*node` to the tensor and returns the parameter. Otherwise returns
 * NULL. A parameter is a constant or a single number. */
static lt_node *strip(const lt_node **node, lt_function function) {
    const lt_node *map = *node;
    if (lt_map_function(map) != function || !lt_shape_equal(&map->inputs[0]->shape, &map->shape) ||
        !(map->inputs[1]->constant || lt_shape_elements(&map->inputs[1]->shape) == 1))
        return NULL;
    *node = map->inputs[0];
    return map->inputs[1];
}

bool lt_match_dequantise(const lt_node *node, lt_quantised *x) {
    if (!node)
        return false;
    x->scale = strip(&node, LT_FN_MUL);
    x->zero = strip(&node, LT_FN_SUB);
    x->codes = widens_codes(node) ? node->inputs[0] : NULL;
    return x->codes && (!x->zero || holds_codes(x->zero, x->codes->dtype));
}

static bool read_qparams(const lt_node *scale, const lt_node *zero, lt_dtype dtype, lt_qparams *qparams) {
    *qparams = (lt_qparams){dtype, 1, 0};
    return (!scale || lt_uniform_value(scale, &qparams->scale)) && (!zero || lt_uniform_value(zero, &qparams->zero)) &&
           isnormal(qparams->scale) && qparams->scale > 0 && is_code(qparams->zero, dtype);
}

bool lt_qparams_of(const lt_quantised *x, lt_qparams *qparams) {
    return read_qparams(x->scale, x->zero, x->codes->dtype, qparams);
}

lt_node *lt_match_quantise(const lt_node *node, lt_qparams *qparams) {
    lt_dtype dtype = node->dtype;
    if (!lt_dtype_is_byte(dtype) || lt_map_function(node) != LT_FN_CAST || node->inputs[0]->dtype != LT_F32)
        return NULL;
    const lt_node *rounded = node->inputs[0], *zero = strip(&rounded, LT_FN_ADD);
    if (lt_map_function(rounded) != LT_FN_ROUND)
        return NULL;
    const lt_node *x = rounded->inputs[0], *scale = strip(&x, LT_FN_DIV);
    if (!read_qparams(scale, zero, dtype, qparams))
        return NULL;
    return scale ? rounded->inputs[0]->inputs[0] : rounded->inputs[0];
}

bool lt_feeds_only(const lt_rewrite *rewrite, const lt_node *operand, const lt_node *reader) {
    while (reader != operand) {
        reader = reader->inputs[0];
        if (rewrite->uses[reader->id] != 1)
            return false;
    }
    return true;
}

/* How many maps and copies may lie between a product's packed weights and their codes. */
#define MOST_STEPS_FROM_CODES 24

bool lt_has_quantised_products(const lt_graph *graph) {
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        for (int steps = node->op->packs ? MOST_STEPS_FROM_CODES : 0; steps > 0 && node->input_count > 0; steps--) {
            node = node->inputs[0];
            if (lt_dtype_is_byte(node->dtype))
                return !lt_graph_has_backward_pass(graph);
            if (node->op != &lt_op_map && !only_arranges(node))
                break;
        }
    }
    return false;
}

#include "passes/precision/widen.h"

#include "ops/elementwise/expression.h"

static bool is_widened(const lt_rewrite *rewrite, const lt_node *node) {
    return rewrite->replacement[node->id]->dtype != node->dtype;
}

/* True if the node should compute in float32. A node other than a map stays in 16 bits if none of its operands was
 * widened, as a lookup in a table of 16-bit weights does. */
static bool widens(const lt_rewrite *rewrite, const lt_node *node) {
    bool has_widened = false;
    for (int i = 0; i < node->input_count; i++)
        has_widened |= is_widened(rewrite, node->inputs[i]);
    return lt_dtype_is_half(node->precision) && (has_widened || node->op == &lt_op_map);
}

static lt_node *replacement_as(lt_rewrite *rewrite, const lt_node *node, lt_dtype dtype) {
    return lt_cast(rewrite->to, rewrite->replacement[node->id], dtype);
}

static lt_node *widened_map(lt_graph *graph, const lt_node *map, lt_node **inputs) {
    lt_expression expression = *(const lt_expression *)map->attrs;
    for (lt_term *term = expression.terms; term < expression.terms + expression.term_count; term++)
        if (term->dtype == map->precision)
            term->dtype = LT_F32;
    return lt_graph_add(graph, &lt_op_map, &expression, inputs, map->input_count);
}

static lt_node *widen_node(lt_rewrite *rewrite, const lt_node *node) {
    bool wide = widens(rewrite, node);
    lt_node *inputs[LT_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++) {
        const lt_node *input = node->inputs[i];
        /* A cast back to 16 bits gets the producer's layer, which is the one to blame for an overflow. */
        lt_graph_attribute(rewrite->to, wide ? node : input);
        rewrite->to->backward = node->backward;
        inputs[i] = replacement_as(rewrite, input, wide && input->dtype == node->precision ? LT_F32 : input->dtype);
    }
    lt_graph_attribute(rewrite->to, node);
    return wide && node->op == &lt_op_map ? widened_map(rewrite->to, node, inputs)
                                          : lt_clone_retyped(rewrite->to, node, inputs);
}

void lt_widen_layers(lt_rewrite *rewrite) {
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));)
        rewrite->replacement[node->id] = widen_node(rewrite, node);
    for (int i = 0; i < rewrite->from->output_count && !lt_rewrite_failed(rewrite); i++) {
        const lt_output *output = &rewrite->from->outputs[i];
        lt_graph_attribute(rewrite->to, output->node);
        lt_graph_output(rewrite->to, replacement_as(rewrite, output->node, output->node->dtype), output->port);
    }
}

#include "passes/optimise.h"

#include "passes/attention/chain.h"
#include "passes/attention/join_gradients.h"
#include "passes/attention/recognise.h"
#include "passes/attention/share_operands.h"
#include "passes/fusion/fuse_products.h"
#include "passes/fusion/merge_maps.h"
#include "passes/layout/layout.h"
#include "passes/order.h"
#include "passes/precision/narrow.h"
#include "passes/precision/widen.h"
#include "passes/quantised/integer_products.h"
#include "passes/quantised/patterns.h"
#include "passes/quantised/propagate.h"
#include "passes/quantised/tables.h"
#include "passes/simplify/simplify.h"

/* The condition under which a pass runs. */
typedef enum condition {
    ALWAYS,
    SOFTMAXES, /* A softmax lies between two matrix products. */
    ATTENTION_GRADIENTS,
    HALF_LAYERS,  /* The model has 16-bit layers. */
    HALF_TENSORS, /* The model has 16-bit layers, or the caller has asked for 16 bits. */
    QUANTISED     /* The model has quantised products. */
} condition;

static const struct {
    lt_graph_pass run;
    condition when;
} passes[] = {
    {lt_recognise_attention, SOFTMAXES},
    {lt_widen_layers, HALF_LAYERS},
    {lt_simplify, ALWAYS}, /* Removes broadcasts, which the layout pass would mistake for large operands. */
    {lt_join_attention_gradients, ATTENTION_GRADIENTS},
    {lt_choose_layouts, ALWAYS},
    {lt_simplify, ALWAYS}, /* Merges equal transposes, so that fusion sees how many readers a tensor has. */
    {lt_share_attention_operands, ATTENTION_GRADIENTS},
    {lt_propagate_quantisation, QUANTISED},
    {lt_use_integer_products, QUANTISED},
    {lt_tabulate_maps, QUANTISED},
    {lt_fuse_products, ALWAYS},
    {lt_merge_maps, ALWAYS},
    {lt_simplify, ALWAYS}, /* Folds the biases that fusion has made. */
    {lt_narrow_tensors, HALF_TENSORS},
};

static bool has_half_layers(const lt_graph *graph) {
    for (int id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->precision != LT_F32)
            return true;
    return false;
}

static bool is_needed(condition when, const lt_graph *graph, lt_precision precision) {
    if (when == SOFTMAXES)
        return lt_may_have_attention(graph);
    if (when == ATTENTION_GRADIENTS)
        return lt_has_attention_gradients(graph);
    if (when == QUANTISED)
        return lt_has_quantised_products(graph);
    return when == ALWAYS || (when == HALF_TENSORS && precision > LT_PRECISION_FP32) || has_half_layers(graph);
}

/* Replaces `result` by its rewritten form, or for the first pass by that of `given`. */
static lt_status run_pass(lt_graph_pass run, lt_precision precision, const lt_graph *given, lt_graph *result,
                          lt_error *error) {
    lt_graph previous = *result;
    lt_graph_init(result, previous.zone.heap);
    lt_rewrite rewrite;
    if (lt_rewrite_begin(&rewrite, given ? given : &previous, result)) {
        rewrite.precision = precision;
        run(&rewrite);
    }
    lt_status status = lt_rewrite_end(&rewrite, error);
    lt_graph_release(&previous);
    return status;
}

lt_status lt_optimise(const lt_graph *graph, lt_precision precision, lt_graph *result, lt_error *error) {
    return lt_optimise_with(NULL, graph, precision, result, error);
}

lt_status lt_optimise_with(const lt_graph_pass *own, const lt_graph *graph, lt_precision precision, lt_graph *result,
                           lt_error *error) {
    lt_status status = lt_graph_status(graph, error);
    for (int i = 0, done = 0; i < LT_COUNT(passes) && status == LT_OK; i++)
        if (is_needed(passes[i].when, graph, precision))
            status = run_pass(passes[i].run, precision, done++ == 0 ? graph : NULL, result, error);
    for (; own && *own && status == LT_OK; own++)
        status = run_pass(*own, precision, NULL, result, error);
    if (status == LT_OK)
        status = run_pass(lt_order, precision, NULL, result, error);
    if (status != LT_OK)
        lt_graph_release(result);
    for (int id = 0; id < result->node_count; id++)
        result->nodes[id]->origin = id + 1;
    return status;
}

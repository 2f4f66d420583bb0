#include "ops/elementwise/quantise.h"

#include "ops/elementwise/map.h"

static lt_node *apply(lt_graph *graph, lt_function function, lt_node *x, lt_node *parameter) {
    return parameter ? lt_binary(graph, function, x, parameter) : x;
}

lt_node *lt_dequantise(lt_graph *graph, lt_quantised x) {
    return apply(graph, LT_FN_MUL, apply(graph, LT_FN_SUB, lt_cast(graph, x.codes, LT_F32), x.zero), x.scale);
}

lt_node *lt_quantise(lt_graph *graph, lt_node *x, lt_node *scale, lt_node *zero, lt_dtype dtype) {
    lt_node *steps = lt_unary(graph, LT_FN_ROUND, apply(graph, LT_FN_DIV, x, scale));
    return lt_cast(graph, apply(graph, LT_FN_ADD, steps, zero), dtype);
}

/* The map primitive evaluates an expression for each element. Its inputs have one rank, and their axes of size 1 are
 * broadcast. Its attributes are an lt_expression, which expression.h describes. */
#ifndef LT_OPS_ELEMENTWISE_MAP_H
#define LT_OPS_ELEMENTWISE_MAP_H

#include "graph/graph.h"
#include "ops/elementwise/function.h"

extern const lt_op lt_op_map;

/* These apply one function. Operands of different ranks are aligned at their last axes, as in NumPy. */
lt_node *lt_unary(lt_graph *graph, lt_function function, lt_node *x);
lt_node *lt_binary(lt_graph *graph, lt_function function, lt_node *a, lt_node *b);
lt_node *lt_select(lt_graph *graph, lt_node *condition, lt_node *a, lt_node *b);

/* Returns `x` itself if it already has that type. */
lt_node *lt_cast(lt_graph *graph, lt_node *x, lt_dtype dtype);

/* Returns a literal of rank 0. */
lt_node *lt_scalar(lt_graph *graph, lt_dtype dtype, double value);

/* These compute function(x, number) and function(number, x). The number is converted to the type of `x`. */
lt_node *lt_by_number(lt_graph *graph, lt_function function, lt_node *x, double number);
lt_node *lt_number_by(lt_graph *graph, lt_function function, double number, lt_node *x);

/* Computes condition ? x : number. */
lt_node *lt_masked(lt_graph *graph, lt_node *condition, lt_node *x, double number);

/* Returns `value`, but sends its gradient to `surrogate`, as a straight-through estimator does. The surrogate is
 * computed only if a gradient needs it. */
lt_node *lt_with_gradient_of(lt_graph *graph, lt_node *value, lt_node *surrogate);

/* Returns a tensor that is `number` everywhere. It is a broadcast, so it takes no memory. */
lt_node *lt_filled(lt_graph *graph, lt_dtype dtype, const lt_shape *shape, double number);

/* If `node` is a map that applies a single function to its inputs in order, as the builders above make, returns that
 * function. Otherwise returns LT_FN_COUNT. */
lt_function lt_map_function(const lt_node *node);

/* Fuses two maps of `graph` into one, where `inner` is an input of `reader`. Returns NULL, without failing the graph,
 * if the fused expression would have too many terms or inputs. */
lt_node *lt_map_merge(lt_graph *graph, const lt_node *reader, const lt_node *inner);

#endif

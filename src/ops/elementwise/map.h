/* The elementwise primitive: an expression over inputs of one rank, whose axes of size 1 broadcast. */
#ifndef LT_OPS_ELEMENTWISE_MAP_H
#define LT_OPS_ELEMENTWISE_MAP_H

#include "backends/cpu/kernels/functions.h"
#include "graph/backend.h"

extern const lt_op lt_op_map;

/* Operands of different ranks are aligned at their last axes, as in NumPy. */
lt_node *lt_unary(lt_graph *graph, lt_function function, lt_node *x);
lt_node *lt_binary(lt_graph *graph, lt_function function, lt_node *a, lt_node *b);
lt_node *lt_select(lt_graph *graph, lt_node *condition, lt_node *a, lt_node *b);

/* Returns `x` itself if it has the type already. */
lt_node *lt_cast(lt_graph *graph, lt_node *x, lt_dtype dtype);

/* A literal of rank 0. */
lt_node *lt_scalar(lt_graph *graph, lt_dtype dtype, double value);

/* function(x, number) and function(number, x), with the number in x's type. */
lt_node *lt_by_number(lt_graph *graph, lt_function function, lt_node *x, double number);
lt_node *lt_number_by(lt_graph *graph, lt_function function, double number, lt_node *x);

/* condition ? x : number */
lt_node *lt_masked(lt_graph *graph, lt_node *condition, lt_node *x, double number);

/* `value`, differentiated as if it were `surrogate`, which is not computed for its own sake. */
lt_node *lt_with_gradient_of(lt_graph *graph, lt_node *value, lt_node *surrogate);

/* A broadcast number, which takes no memory. */
lt_node *lt_filled(lt_graph *graph, lt_dtype dtype, const lt_shape *shape, double number);

/* One thread's time for each float32 element, for a function that has a kernel. */
double lt_function_seconds(lt_function function, const lt_machine *machine);

/* The function of a map that applies just one to its inputs in order, as the builders above make; else LT_FN_COUNT. */
lt_function lt_map_function(const lt_node *node);

/* One map that computes `reader` with its input `inner`, also a map, folded in. Both belong to `graph`. Returns NULL,
 * without failing the graph, where the expression would be too long or have too many inputs. */
lt_node *lt_map_merge(lt_graph *graph, const lt_node *reader, const lt_node *inner);

const char *lt_function_name(lt_function function); /* "ADD" */

#endif

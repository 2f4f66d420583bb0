/* The reference implementation that every kernel is tested against. It evaluates a graph whole, in double precision,
 * with the plainest loops. A tensor of any type is a row-major array of doubles. */
#ifndef LT_TESTS_NAIVE_H
#define LT_TESTS_NAIVE_H

#include "graph/graph.h"
#include "ops/elementwise/function.h"
#include "support/testing.h"

/* Computes `node` into `out`, which comes zeroed. The elements of each node that it depends on are at `values[id]`,
 * except that packing nodes have none. Floats are not rounded. Integers must come out whole, and within the range of
 * their type. */
typedef void naive_op(const lt_node *node, double *const *values, double *out);

#define NAIVE(name) naive_op naive_##name;
#include "support/naive_table.h"
#undef NAIVE

/* Returns the elements of `node`, allocated in `zone`. `slots[i]` holds the elements of slot i. `slots` may be NULL if
 * the node is constant. */
double *naive_evaluate(const lt_graph *graph, const lt_node *node, const double *const *slots, lt_zone *zone);

/* Element `position` of an array of `dtype`. Storing rounds to the nearest float. */
double naive_load(lt_dtype dtype, const void *array, int64_t position);
void naive_store(lt_dtype dtype, void *array, int64_t position, double value);
double naive_round(lt_dtype dtype, double value);

/* Applies a function to real operands. Operands beyond its arity are ignored. */
double naive_real_function(lt_function function, double a, double b, double c);

/* These convert between an index and its row-major position. Axes of size 1 broadcast, so any index along them counts
 * as 0. */
int64_t naive_position(const lt_shape *shape, const int64_t *index);
void naive_index(const lt_shape *shape, int64_t position, int64_t *index);

static inline double naive_at(double *const *values, const lt_node *node, const int64_t *index) {
    return values[node->id][naive_position(&node->shape, index)];
}

#endif

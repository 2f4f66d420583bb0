/* The reference that every fast path is held to: a graph evaluated whole, in double precision, by the plainest loops.
 * A tensor of any type is a row-major array of doubles. */
#ifndef LT_TESTS_NAIVE_H
#define LT_TESTS_NAIVE_H

#include "backends/cpu/kernels/functions.h"
#include "graph/graph.h"
#include "support/testing.h"

/* Computes `node` into `out`, which comes zeroed. Any node that it depends on has its elements at `values[id]`;
 * packing nodes have none. Floats stay unrounded; integers must come out whole and within their type. */
typedef void naive_op(const lt_node *node, double *const *values, double *out);

#define NAIVE(name) naive_op naive_##name;
#include "support/naive_table.h"
#undef NAIVE

/* The elements of `node`, in `zone`. `slots[i]` holds those of slot i; it may be NULL for a constant node. */
double *naive_evaluate(const lt_graph *graph, const lt_node *node, const double *const *slots, lt_zone *zone);

/* Element `position` of an array of `dtype`. Storing rounds to the nearest float. */
double naive_load(lt_dtype dtype, const void *array, int64_t position);
void naive_store(lt_dtype dtype, void *array, int64_t position, double value);
double naive_round(lt_dtype dtype, double value);

/* A function of real operands; those beyond its arity are ignored. */
double naive_real_function(lt_function function, double a, double b, double c);

/* Between an index and its row-major position. Axes of size 1 broadcast: any index along them stands for 0. */
int64_t naive_position(const lt_shape *shape, const int64_t *index);
void naive_index(const lt_shape *shape, int64_t position, int64_t *index);

static inline double naive_at(double *const *values, const lt_node *node, const int64_t *index) {
    return values[node->id][naive_position(&node->shape, index)];
}

#endif

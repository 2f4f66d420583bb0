/* Shapes, regions and literals for tests. */
#ifndef LT_TESTS_LITERALS_H
#define LT_TESTS_LITERALS_H

#include "graph/graph.h"
#include "support/testing.h"

/* SHAPE(2, 3) is a pointer to that shape. */
#define SHAPE(...) (&(lt_shape){(int32_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

/* Returns a shape whose sizes are between `lo` and `hi`, inclusive. */
lt_shape random_shape(rng *random, int rank, int64_t lo, int64_t hi);

/* Returns a region inside `outer`. It is empty only along axes where `outer` is empty. */
lt_region random_region(rng *random, const lt_region *outer);

/* Fills `order` with a random permutation of 0 to count - 1. */
void random_order(rng *random, int count, int *order);

lt_dtype random_dtype(rng *random);

lt_node *literal_of(lt_graph *graph, lt_dtype dtype, const lt_shape *shape, const double *values);

/* Returns a literal that is uniform from `lo` to `hi`. An unsigned type gets no negative values. Bools are 0 or 1,
 * whatever the range. */
lt_node *random_literal(lt_graph *graph, rng *random, lt_dtype dtype, const lt_shape *shape, double lo, double hi);

#endif

/* Short compositions of primitives that operators and losses share. Like the builders, all accept NULL after a failure.
 * Axes are in range and not negative. */
#ifndef LT_OPS_COMPOSE_H
#define LT_OPS_COMPOSE_H

#include "ops/copy/arrange.h"
#include "ops/elementwise/map.h"

/* x * scale + shift, without the steps that change nothing. */
lt_node *lt_affine(lt_graph *graph, lt_node *x, double scale, double shift);

lt_node *lt_limited(lt_graph *graph, lt_node *x, double low, double high);

/* The usual exponents are products or a root, which cost far less than a general power. */
lt_node *lt_power(lt_graph *graph, lt_node *x, double exponent);

/* Half precision as float32, and any other type as it is. */
lt_node *lt_widened(lt_graph *graph, lt_node *x);

/* The type in which scatters and cumulative sums of `dtype` are computed: float32, float64, int64 or uint64. */
lt_dtype lt_arithmetic_dtype(lt_dtype dtype);

lt_node *lt_cast_like(lt_graph *graph, lt_node *x, const lt_node *model);

/* The int64 indices along one axis of `shape`, with size 1 on the others. */
lt_node *lt_indices_along(lt_graph *graph, const lt_shape *shape, int axis);

/* The indices into `shape` of a vector of row-major positions: [rank, n] if `axis` is 0, and [n, rank] if it is 1. */
lt_node *lt_unravel(lt_graph *graph, lt_node *positions, const lt_shape *shape, int axis);

/* The p-th root of a sum of powers. As for PyTorch's norms, its gradient at 0 is 0 and not infinite. */
lt_node *lt_norm_root(lt_graph *graph, lt_node *sum, int64_t p);

/* The p-norm over a mask of axes, for a positive p. */
lt_node *lt_norm(lt_graph *graph, lt_node *x, unsigned axes, int64_t p);

/* exp(x) / sum(exp(x)) over a mask of axes. */
lt_node *lt_softmax(lt_graph *graph, lt_node *x, unsigned axes);

/* lt_matmul without an epilogue, for operands of one type and of ranks from 2 up. Half precision gives float32. */
lt_node *lt_matrix_product(lt_graph *graph, lt_node *left, lt_node *right, bool right_transposed);

#endif

/* Short compositions of primitives, which the ONNX operators, the losses and the gradients share. Like the functions
 * that build single nodes, they all accept NULL after a failure. Axes must be in range, and not negative. */
#ifndef LT_OPS_COMPOSE_H
#define LT_OPS_COMPOSE_H

#include "ops/copy/arrange.h"
#include "ops/elementwise/map.h"

/* Computes x * scale + shift, and leaves out a scale of 1 or a shift of 0. */
lt_node *lt_affine(lt_graph *graph, lt_node *x, double scale, double shift);

/* Clamps `x` to [low, high]. */
lt_node *lt_limited(lt_graph *graph, lt_node *x, double low, double high);

/* Raises `x` to a power. Common exponents become products or a square root, which cost far less than LT_FN_POW. */
lt_node *lt_power(lt_graph *graph, lt_node *x, double exponent);

/* Casts 16-bit floats to float32, and returns any other type unchanged. */
lt_node *lt_widened(lt_graph *graph, lt_node *x);

/* The type in which scatters and cumulative sums of `dtype` are computed: float32, float64, int64 or uint64. */
lt_dtype lt_arithmetic_dtype(lt_dtype dtype);

lt_node *lt_cast_like(lt_graph *graph, lt_node *x, const lt_node *model);

/* Returns the int64 indices along one axis of `shape`, as a tensor that has size 1 on the other axes. */
lt_node *lt_indices_along(lt_graph *graph, const lt_shape *shape, int axis);

/* Turns a vector of n row-major positions in `shape` into indices, as NumPy's unravel_index does. The result is [rank,
 * n] if `axis` is 0, and [n, rank] if it is 1. */
lt_node *lt_unravel(lt_graph *graph, lt_node *positions, const lt_shape *shape, int axis);

/* The p-th root of a sum of powers. As for PyTorch's norms, its gradient at 0 is 0 and not infinite. */
lt_node *lt_norm_root(lt_graph *graph, lt_node *sum, int64_t p);

/* The p-norm over a mask of axes, for a positive p. */
lt_node *lt_norm(lt_graph *graph, lt_node *x, unsigned axes, int64_t p);

/* exp(x) / sum(exp(x)) over a mask of axes. */
lt_node *lt_softmax(lt_graph *graph, lt_node *x, unsigned axes);

/* A matrix product without an epilogue. The operands have one type, which may be any, and ranks of 2 or more. 16-bit
 * floats give float32. */
lt_node *lt_matrix_product(lt_graph *graph, lt_node *left, lt_node *right, bool right_transposed);

#endif

/* Conversions for values that come from the caller or go back to it. Unlike a cast, they never change a value by more
 * than the rounding to a floating-point type. */
#ifndef LT_OPS_ELEMENTWISE_CHECK_H
#define LT_OPS_ELEMENTWISE_CHECK_H

#include "graph/backend.h"

#define LT_NOT_A_CHECK (-1)

/* Casts `x`, and fails the run with LT_ERROR_DATA at a value that `dtype` cannot hold. Where it holds every value of
 * x's type, this is a plain cast. `tensor` says whom to blame: it counts the model's inputs, and then its outputs.
 *
 * An integer type holds the whole numbers in its range. Bool holds 0 and 1, and also the largest uint8 or uint16, which
 * is white in an image. A floating-point type holds all but the finite numbers that it would round to infinity. */
lt_node *lt_checked_cast(lt_graph *graph, lt_node *x, lt_dtype dtype, int tensor);

/* The `tensor` of a node that checks values; else LT_NOT_A_CHECK. */
int lt_checked_tensor(const lt_node *node);

lt_node *lt_range_check(lt_graph *graph, lt_node *x, int64_t lowest, int64_t highest, const char *subject);

#endif

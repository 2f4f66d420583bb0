/* A copy that fails the run where an element lies outside a range. */
#ifndef LT_OPS_RANGE_CHECK_H
#define LT_OPS_RANGE_CHECK_H

#include "graph/backend.h"

/* `x`, whose elements must be from `lowest` to `highest`, and not NaN. It is int64, float32 or float64. `subject` says
 * in the error what an element is, such as "the label". The gradient passes through unchanged. */
lt_node *lt_range_check(lt_graph *graph, lt_node *x, int64_t lowest, int64_t highest, const char *subject);

#endif

/* The iota primitive counts upwards from 0. It has no inputs, and its attributes are the count, as one int64_t. */
#ifndef LT_OPS_ELEMENTWISE_IOTA_H
#define LT_OPS_ELEMENTWISE_IOTA_H

#include "graph/graph.h"

extern const lt_op lt_op_iota;

/* Returns the int64 vector 0, 1, ..., count - 1. */
lt_node *lt_iota(lt_graph *graph, int64_t count);

#endif

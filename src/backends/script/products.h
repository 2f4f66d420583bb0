/* The replay facts of convolutions, matrix products and the nodes that pack their weights. */
#ifndef LT_BACKENDS_SCRIPT_PRODUCTS_H
#define LT_BACKENDS_SCRIPT_PRODUCTS_H

#include "backends/script/replay.h"

extern const lt_replay lt_replay_conv, lt_replay_pack_filters, lt_replay_filter_gradient, lt_replay_double_conv;
extern const lt_replay lt_replay_matmul, lt_replay_pack_matrix, lt_replay_double_matmul;

/* True for the three primitives that can multiply 16-bit factors, which are their first two operands. */
bool lt_replay_multiplies(const lt_node *node);
lt_dtype lt_replay_factor_type(const lt_node *node);

#endif

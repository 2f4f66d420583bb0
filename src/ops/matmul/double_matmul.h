/* A matrix product in float64. Such models are rare and small, so it has no packing node and no epilogue. */
#ifndef LT_OPS_MATMUL_DOUBLE_MATMUL_H
#define LT_OPS_MATMUL_DOUBLE_MATMUL_H

#include "ops/matmul/matmul.h"

/* The node's inputs are [batch..., rows, depth] and [batch..., columns, depth]. It has no attributes. */
extern const lt_op lt_op_double_matmul;

/* Ignores the spec's epilogue. */
lt_node *lt_double_matmul(lt_graph *graph, const lt_matmul_spec *spec);

/* Describes a node of lt_op_double_matmul. */
void lt_double_matmul_product(const lt_node *node, lt_product *product);

/* Makes the node float64, and fails unless both of its inputs are. */
lt_status lt_infer_double_product(lt_node *node, lt_error *error);

#endif

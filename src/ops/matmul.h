/* Batched matrix product, summed in float32. */
#ifndef LT_OPS_MATMUL_H
#define LT_OPS_MATMUL_H

#include "graph/backend.h"
#include "ops/epilogue.h"

/* The operands have one rank, at least 2. Leading axes of size 1 broadcast. */
typedef struct lt_matmul_spec {
    lt_node *left;  /* [..., rows, depth] */
    lt_node *right; /* [..., depth, columns], or [..., columns, depth] if transposed */
    bool right_transposed;
    lt_epilogue epilogue;
} lt_matmul_spec;

extern const lt_op lt_op_matmul;

/* Appends the node that packs the right operand, and the product. */
lt_node *lt_matmul(lt_graph *graph, const lt_matmul_spec *spec);

/* `right` has two axes or more. */
lt_status lt_matmul_output_shape(const lt_shape *left, const lt_shape *right, bool right_transposed, lt_shape *output,
                                 lt_error *error);

lt_matmul_spec lt_matmul_spec_of(const lt_node *node);

#endif

/* Convolutions and matrix products in float64. They take plain loops and no packing, since such models are rare and
 * small. lt_conv and lt_matrix_product lead here. */
#ifndef LT_OPS_DOUBLE_PRODUCT_H
#define LT_OPS_DOUBLE_PRODUCT_H

#include "ops/conv.h"
#include "ops/matmul.h"

/* The second operand has the summed channels last: [output channels, taps..., channels] or [..., columns, depth]. */
extern const lt_op lt_op_double_conv, lt_op_double_matmul;

/* Of the epilogue only the bias counts. */
lt_node *lt_double_conv(lt_graph *graph, const lt_conv_spec *spec);

/* It has no epilogue. */
lt_node *lt_double_matmul(lt_graph *graph, const lt_matmul_spec *spec);

#endif

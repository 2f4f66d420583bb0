/* A convolution or a matrix product of 8-bit operands, signed or not. Its sums are exact, modulo 2^32. */
#ifndef LT_OPS_INTEGER_PRODUCT_H
#define LT_OPS_INTEGER_PRODUCT_H

#include "backends/cpu/kernels/integer.h"
#include "ops/conv.h"

/* The operands' axes are those of lt_conv_spec, or of lt_matmul_spec. */
typedef enum lt_weight_form { LT_FILTERS, LT_MATRICES, LT_TRANSPOSED_MATRICES } lt_weight_form;

typedef struct lt_integer_spec {
    lt_node *input, *weights; /* not empty */
    lt_weight_form form;
    lt_conv_attrs conv; /* for filters. Padding is the input's zero point */

    /* These are float32, and each may be NULL. Zero points are numbers of their operand's type. */
    lt_node *input_zero;                     /* a scalar */
    lt_node *weight_zeros, *scales, *biases; /* vectors along the last axis */

    /* int32 for the sums alone, float32 for sums * scales + biases, or an 8-bit type for that requantised. */
    lt_dtype dtype;
    lt_requantising requantising;
    lt_node *residual; /* NULL, or 8-bit and of the output's shape */
} lt_integer_spec;

extern const lt_op lt_op_integer_product;

/* Appends the node that packs the weights, and the product. */
lt_node *lt_integer_product(lt_graph *graph, const lt_integer_spec *spec);

lt_integer_spec lt_integer_spec_of(const lt_node *node);

/* The axis of the weights along which the output's channels run. */
static inline int lt_column_axis(lt_weight_form form, int rank) {
    return form == LT_FILTERS ? 0 : form == LT_MATRICES ? rank - 1 : rank - 2;
}

#endif

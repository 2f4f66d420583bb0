/* A convolution or a matrix product of 8-bit operands, each signed or unsigned. It sums the products of (input - input
 * zero point) and (weight - weight zero point) exactly, modulo 2^32. As with lt_conv, a packing node comes first. */
#ifndef LT_OPS_CONV_INTEGER_PRODUCT_H
#define LT_OPS_CONV_INTEGER_PRODUCT_H

#include "ops/conv/conv.h"
#include "ops/conv/requantising.h"

/* Says whether the operands have the axes of an lt_conv_spec or those of an lt_matmul_spec. */
typedef enum lt_weight_form { LT_FILTERS, LT_MATRICES, LT_TRANSPOSED_MATRICES } lt_weight_form;

typedef struct lt_integer_spec {
    lt_node *input, *weights; /* Neither may be empty. */
    lt_weight_form form;
    lt_conv_attrs conv; /* Only for LT_FILTERS. The padding has the value of the input's zero point. */

    /* These are float32, and each may be NULL. A zero point is a whole number in the range of its operand's type. */
    lt_node *input_zero;                     /* A scalar. */
    lt_node *weight_zeros, *scales, *biases; /* Vectors with an element for each output channel. */

    /* The output's type: int32 for the plain sums, float32 for sums * scales + biases, or an 8-bit type for that value
     * after requantising. */
    lt_dtype dtype;
    lt_requantising requantising;
    lt_node *residual; /* NULL, or an 8-bit tensor of the output's shape. */
} lt_integer_spec;

/* Appends the packing node and the product. */
lt_node *lt_integer_product(lt_graph *graph, const lt_integer_spec *spec);

lt_integer_spec lt_integer_spec_of(const lt_node *node);

/* The axis of the weights that runs along the output channels. */
static inline int lt_column_axis(lt_weight_form form, int rank) {
    return form == LT_FILTERS ? 0 : form == LT_MATRICES ? rank - 1 : rank - 2;
}

/* The axis of the weights that runs along the input channels. */
static inline int lt_depth_axis(lt_weight_form form, int rank) {
    return form == LT_FILTERS ? 1 : form == LT_MATRICES ? rank - 2 : rank - 1;
}

/* ---- The nodes ---- */

/* Groups share a packed block only if each has one input, one output and at most this many taps. A sum of that many
 * products of bytes is exact even in float32. */
#define LT_MOST_DEPTHWISE_TAPS 128

/* Whether the integer form of a convolution is depthwise. */
static inline bool lt_is_integer_depthwise(const lt_product *conv) {
    return conv->depthwise && conv->inputs == 1 && conv->outputs == 1 && conv->taps <= LT_MOST_DEPTHWISE_TAPS;
}

typedef struct lt_pack_integers_attrs {
    lt_pack_filters_attrs filters;
    int64_t form; /* An lt_weight_form, widened so that the struct has no padding. */
} lt_pack_integers_attrs;

typedef struct lt_integer_attrs {
    lt_conv_attrs conv;
    int64_t form;                                           /* An lt_weight_form. */
    int input_zero, weight_zeros, scales, biases, residual; /* Indices into the node's inputs. 0 stands for none. */
    lt_dtype dtype;
    lt_requantising requantising;
} lt_integer_attrs;

/* The packing node's shape is [blocks] for filters, and [batch..., blocks] for matrices. */
extern const lt_op lt_op_pack_integers, lt_op_integer_product;

/* Describes the product that a packing node serves, without padding and without batch axes. */
void lt_pack_integers_product(const lt_node *pack, lt_product *product);

/* Describes a node of lt_op_integer_product. The description's epilogue and types have no meaning here. */
void lt_integer_geometry(const lt_node *node, lt_product *product);

#endif

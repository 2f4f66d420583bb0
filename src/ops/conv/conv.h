/* Convolution in one to three dimensions, with the channels last. It is a cross-correlation, as in ONNX and PyTorch:
 *
 *     sum[n, x, o] = the sum over taps t and channels c of
 *                    input[n, x * stride + t * dilation - pad_before, group * channels + c] * weights[o, c, t]
 *
 * Here x and t have an index for each spatial axis, `channels` is the size of the weights' second axis, and `group` is
 * o / (output channels / groups). Outside the input lie zeros. The sums are float32, and the epilogue turns them into
 * the output.
 *
 * A convolution is two nodes, so that the planner can stream the packing of its weights, or keep their packed form:
 *
 *     weights -> pack_filters -> conv(input, packed weights, [bias], [residual])
 *
 * A backend supplies a kernel for each. They agree on a block's layout, which nothing else ever looks at. */
#ifndef LT_OPS_CONV_CONV_H
#define LT_OPS_CONV_CONV_H

#include "ops/product/product.h"

#define LT_CONV_MAX_AXES 3

typedef struct lt_conv_attrs {
    int64_t groups;

    /* These have an entry for each spatial axis, outermost first. Padding is never negative. */
    int64_t stride[LT_CONV_MAX_AXES], dilation[LT_CONV_MAX_AXES];
    int64_t pad_before[LT_CONV_MAX_AXES], pad_after[LT_CONV_MAX_AXES];

    /* If this is not 0, an output's rounding error must depend only on the terms of its own sum. That rules out
     * algorithms that transform the operands, just as lt_machine.direct_sums does. */
    int64_t direct_sums;
} lt_conv_attrs;

/* The operands and attributes from which lt_conv builds a convolution. */
typedef struct lt_conv_spec {
    lt_node *input;   /* [samples, spatial..., input channels] */
    lt_node *weights; /* [output channels, input channels / groups, taps...]. Any node will do, not only a constant. */
    lt_conv_attrs attrs;
    lt_epilogue epilogue;
} lt_conv_spec;

/* Appends the packing node and the convolution. For a float64 input it calls lt_double_conv instead. */
lt_node *lt_conv(lt_graph *graph, const lt_conv_spec *spec);

/* Reads the spec back from a node of lt_op_conv. Its `weights` are the input of the packing node. */
lt_conv_spec lt_conv_spec_of(const lt_node *node);

/* ---- The packing node ----
 *
 * Its only input is the weights, which are float32. Its shape is [blocks], and ops/product/product.h says which output
 * channels each block holds. A region of blocks needs the whole filters of those channels.
 *
 * The kernel's `cost` sets lt_cost.element_bytes to the size of one block, and `run` writes block b at
 * lt_view_at(&call->output, &b). Both get the algorithm of the convolution that reads the blocks. The node's dtype is
 * float32, unless a pass has asked for the packed weights to be stored in 16 bits. */

/* The attributes of a convolution on which a block's layout may depend. */
typedef struct lt_pack_filters_attrs {
    int64_t groups, stride[LT_CONV_MAX_AXES], dilation[LT_CONV_MAX_AXES];
} lt_pack_filters_attrs;

extern const lt_op lt_op_pack_filters;

/* Describes the convolution that a packing node serves, without padding and without an epilogue. */
void lt_pack_filters_product(const lt_node *pack, lt_product *product);

/* ---- The convolution's node ----
 *
 * Its shape is [samples, spatial..., output channels], and that is its domain too, so no call splits a sum. A region
 * may be any box. Its channels may start and end in the middle of a block or of a group. The view of the input holds
 * no padding: a kernel takes a zero for each tap that falls outside the input's shape. Block b lies at
 * lt_view_at(&call->inputs[1], &b). The input, the residual and the output are each float32, float16 or bfloat16, as
 * the dtypes of their nodes say. */

typedef struct lt_conv_node_attrs {
    lt_epilogue_attrs epilogue;
    lt_conv_attrs conv;
} lt_conv_node_attrs;

extern const lt_op lt_op_conv;

/* Describes a node of lt_op_conv. Axis 0 of the product is the samples, and has one tap. */
void lt_conv_product(const lt_node *node, lt_product *product);

#endif

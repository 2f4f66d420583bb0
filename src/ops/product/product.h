/* One description for convolutions and matrix products, which treats both as an implicit matrix product (im2col
 * without the copy). Each index of the output's leading axes is a row, and each output channel is a column. A row
 * gathers a window of the first input, and multiplies it by the weights in the second. In a matrix product every window
 * has one tap. */
#ifndef LT_OPS_PRODUCT_PRODUCT_H
#define LT_OPS_PRODUCT_PRODUCT_H

#include "ops/product/epilogue.h"

/* One of the output's leading axes. In a matrix product, a stride of 0 broadcasts the first input. */
typedef struct lt_product_axis {
    int64_t taps, stride, dilation, pad;
} lt_product_axis;

/* The index of the input that a tap reads for an index of the output. An index outside the input is padding. */
static inline int64_t lt_product_source(const lt_product_axis *axis, int64_t index, int64_t tap) {
    return index * axis->stride - axis->pad + tap * axis->dilation;
}

typedef struct lt_product {
    int axes;       /* The number of leading axes. It is also the index of the last axis, which holds the channels. */
    int batch_axes; /* The weights may differ along this many of the first axes. It is 0 for a convolution. */
    lt_product_axis axis[LT_MAX_RANK - 1];
    int64_t taps; /* The number of taps in a window, over all axes. */
    int64_t groups;
    int64_t inputs, outputs; /* The channels of one group. */
    bool depthwise;          /* True if the groups are so narrow that several of them share a packed block. */

    /* These come from lt_product_attach. */
    const lt_epilogue_attrs *epilogue;
    lt_dtype input_type, weight_type, residual_type, output_type; /* The types in which the tensors are stored. */
} lt_product;

/* Sets the epilogue and the types from the node of a convolution or a matrix product. */
static inline void lt_product_attach(lt_product *product, const lt_node *node) {
    product->epilogue = node->attrs;
    product->input_type = node->inputs[0]->dtype;
    product->weight_type = node->inputs[1]->dtype;
    product->residual_type = product->epilogue->residual ? node->inputs[product->epilogue->residual]->dtype : LT_F32;
    product->output_type = node->dtype;
}

/* ---- Packed blocks ----
 *
 * A packing node's last axis counts blocks. A block holds all the weights of up to LT_PACKED_COLUMNS consecutive
 * columns. The columns are divided into series, and each series starts a new block, so only the last block of a series
 * may be short. A series is one group, unless the product is depthwise: then all columns form one series. For example,
 * two groups of 20 outputs give four blocks, with the columns 0-15, 16-19, 20-35 and 36-39.
 *
 * This much is the same on every backend, since it is the packing node's shape. The size of a block and the layout of
 * its bytes are private to the backend. */
#define LT_PACKED_COLUMNS 16

/* The number of columns in a series. */
static inline int64_t lt_product_series(const lt_product *product) {
    return product->depthwise ? product->groups * product->outputs : product->outputs;
}

/* The block that holds a column. For the column after the last, this is the number of blocks. */
int64_t lt_block_of_column(const lt_product *product, int64_t column);

/* The first column of a block. For the block after the last, this is the number of columns. */
int64_t lt_first_column(const lt_product *product, int64_t block);

/* ---- Bounds inference ---- */

/* Serves as `needs` for every input. Of the first input, a region needs the box around its windows, clipped to the
 * tensor, with all the channels of the groups that it touches. Of the second it needs the blocks of its columns. */
void lt_product_needs(const lt_product *product, const lt_node *node, const lt_region *region, int input,
                      lt_region *need);

/* Serves as `needs` for the weights of a product that does not pack them. Their first axes are the batch axes and the
 * columns. */
void lt_unpacked_weights_needs(const lt_product *product, const lt_node *node, const lt_region *region,
                               lt_region *need);

#endif

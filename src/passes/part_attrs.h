/* For the passes that make a node compute only a part of its result, and so have to rewrite its sizes and padding. */
#ifndef LT_PASSES_PART_ATTRS_H
#define LT_PASSES_PART_ATTRS_H

#include <string.h>

#include "ops/conv/integer_product.h"
#include "ops/copy/copy.h"
#include "ops/window/pool.h"
#include "ops/window/resample.h"

/* Room for the attributes of any primitive that names sizes or positions along an axis. */
typedef union lt_part_attrs {
    lt_shape shape;
    lt_slice_attrs slice;
    lt_conv_node_attrs conv;
    lt_conv_attrs double_conv;
    lt_integer_attrs integer;
    lt_pool_attrs pool;
    lt_resample_attrs resample;
} lt_part_attrs;

/* The result means nothing for any other primitive. */
static inline lt_part_attrs lt_copy_attrs(const lt_node *node) {
    lt_part_attrs attrs;
    memset(&attrs, 0, sizeof attrs);
    if (node->attrs && node->op->attrs_bytes <= sizeof attrs)
        memcpy(&attrs, node->attrs, node->op->attrs_bytes);
    return attrs;
}

/* NULL unless the node is a convolution. */
static inline lt_conv_attrs *lt_conv_attrs_in(const lt_node *node, lt_part_attrs *attrs) {
    if (node->op->kind == LT_OP_INTEGER_PRODUCT)
        return attrs->integer.form == LT_FILTERS ? &attrs->integer.conv : NULL;
    return node->op->kind == LT_OP_CONV          ? &attrs->conv.conv
           : node->op->kind == LT_OP_DOUBLE_CONV ? &attrs->double_conv
                                                 : NULL;
}

static inline bool lt_is_convolution(const lt_node *node) {
    lt_part_attrs attrs = lt_copy_attrs(node);
    return lt_conv_attrs_in(node, &attrs) != NULL;
}

/* The operand that a node reads at this place, which is the packing node's if there is one. */
static inline const lt_node *lt_unpacked_input(const lt_node *node, int input) {
    const lt_node *operand = node->inputs[input];
    return operand->op->packs ? operand->inputs[0] : operand;
}

/* A convolution's window along one of its result's spatial axes. */
static inline lt_window lt_conv_window(const lt_node *node, const lt_conv_attrs *conv, int axis) {
    int i = axis - 1;
    int64_t taps = lt_unpacked_input(node, 1)->shape.dims[node->op->kind == LT_OP_DOUBLE_CONV ? axis : axis + 1];
    return (lt_window){
        taps, conv->stride[i], conv->dilation[i], conv->pad_before[i], conv->pad_after[i], node->shape.dims[axis]};
}

/* Makes a resampling start at the result's index `first`, from an operand that starts at its index `first_given`. */
static inline void lt_shift_resampling(lt_resample_axis *along, int64_t first, int64_t first_given) {
    along->start += (double)first * along->step - (double)first_given * along->divisor;
}

#endif

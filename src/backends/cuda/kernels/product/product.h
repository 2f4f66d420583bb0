/* The card's plain products. They use no tensor cores. They compute what cuDNN and cuBLAS do not, and check the rest.
 *
 * A packed block holds LT_PACKED_COLUMNS columns, or a whole series if that is shorter. Each column is dense, as
 * [taps..., inputs], in the type of the packing node. So the blocks of a series are one dense tensor in the order that
 * cuDNN calls KRSC. A short block of filters is filled up with zeros, and a short block of a matrix with anything. */
#ifndef LT_BACKENDS_CUDA_KERNELS_PRODUCT_PRODUCT_H
#define LT_BACKENDS_CUDA_KERNELS_PRODUCT_PRODUCT_H

#include "backends/cuda/kernels/product/sums_arguments.h"
#include "graph/backend.h"
#include "ops/product/product.h"

/* It serves convolutions and matrix products of every type. */
extern const lt_kernel lt_cuda_plain_product;

/* It serves all three packing nodes. */
extern const lt_kernel lt_cuda_pack;

extern const lt_kernel lt_cuda_plain_filter_gradient;

/* Describes a node of the kind LT_OP_CONV, whose filters may be packed or not. */
void lt_cuda_conv_product(const lt_node *node, lt_product *product);

/* The input from which a filter gradient's sums start, if it has that many. */
#define LT_EARLIER_SUMS 2

/* Whether a step of a filter gradient adds its sums to others: those of its earlier steps, or those of that input. */
bool lt_cuda_adds_to_sums(const lt_node *node, const lt_region *region);

/* The sums of a filter gradient's call, and those that it adds to. */
lt_cuda_gradient_sums lt_cuda_gradient_sums_of(const lt_call *call);

static inline bool lt_has_activation(const lt_epilogue_attrs *epilogue) {
    return epilogue->activation.function || epilogue->activation.leaky || epilogue->activation.clamped;
}

static inline int64_t lt_cuda_block_columns(const lt_product *product) {
    return lt_min(lt_product_series(product), LT_PACKED_COLUMNS);
}

/* The columns that a series has room for. Groups follow each other without a gap if this is the series itself. */
static inline int64_t lt_cuda_series_places(const lt_product *product) {
    return lt_round_up(lt_product_series(product), lt_max(lt_cuda_block_columns(product), 1));
}

/* Applies the epilogue of the call's convolution or matrix product to `sums`, and writes the call's region of the
 * output, in one launch. The view is indexed as the output is, and may be the output's own. */
lt_status lt_cuda_finish(const lt_call *call, const lt_view *sums, lt_dtype dtype, lt_error *error);

#endif

/* The primitives that only the card's passes make. They come after differentiation, and so have no gradients. */
#ifndef LT_BACKENDS_CUDA_FUSION_OPS_H
#define LT_BACKENDS_CUDA_FUSION_OPS_H

#include "graph/op.h"

/* Their attributes are an lt_cuda_formula. The results of fused sums are float32 sums, means and variances. */
extern const lt_op lt_op_fused_map, lt_op_fused_sums;

/* Its attributes are an lt_copy_tree. */
extern const lt_op lt_op_fused_copy;

/* A convolution, of the same kind and attributes as any, whose second input is the filters themselves, as [output
 * channels, taps..., input channels / groups]. */
extern const lt_op lt_op_unpacked_conv;

/* A filter gradient, of the same kind and attributes as any, whose sums start from a third input of their own shape. */
extern const lt_op lt_op_summed_filter_gradient;

#endif

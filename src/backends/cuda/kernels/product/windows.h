/* What the products and the filter gradient share on the host. */
#ifndef LT_BACKENDS_CUDA_KERNELS_PRODUCT_WINDOWS_H
#define LT_BACKENDS_CUDA_KERNELS_PRODUCT_WINDOWS_H

#include "backends/cuda/kernels/product/arguments.h"
#include "graph/backend.h"
#include "ops/product/product.h"

/* The windows of the call's rows over its first input. `spatial` is the number of axes, from 1 on, that have taps. */
lt_cuda_windows lt_cuda_windows_of(const lt_call *call, const lt_product *product, int spatial);

/* The bytes of the first input that a region's windows read. Strides may leave out some of what the region needs. */
double lt_cuda_windows_bytes(const lt_node *node, const lt_region *region, const lt_product *product, int spatial);

/* The groups that some output channels touch, and the most tiles that those of one group fill. */
typedef struct lt_cuda_group_span {
    int64_t first, count, tiles;
} lt_cuda_group_span;

lt_cuda_group_span lt_cuda_groups_between(const lt_product *product, int64_t first, int64_t end);

/* True if a group would leave nearly all of a tile empty. */
static inline bool lt_cuda_is_narrow(const lt_product *product) {
    return product->depthwise || product->outputs < LT_CUDA_TILE / 8;
}

#endif

#include "backends/cuda/table.h"

#include "backends/cuda/kernels/kernels.h"
#include "backends/cuda/products/products.h"

/* These take the place of lowtide's own kernels. */
static const lt_kernel *const kernels[LT_OP_KINDS] = {
    [LT_OP_CONV] = &lt_cuda_conv,
    [LT_OP_FILTER_GRADIENT] = &lt_cuda_filter_gradient,
    [LT_OP_MATMUL] = &lt_cuda_matmul,
};

const lt_kernel *lt_cuda_find_kernel(lt_op_kind kind) {
    return kernels[kind] ? kernels[kind] : lt_cuda_own_kernel(kind);
}

#include "backends/cuda/table.h"

#include "backends/cuda/kernels/kernels.h"

/* These take the place of lowtide's own kernels. */
static const lt_kernel *const kernels[LT_OP_KINDS] = {
    [LT_OP_SOURCE] = NULL,
};

const lt_kernel *lt_cuda_find_kernel(lt_op_kind kind) {
    return kernels[kind] ? kernels[kind] : lt_cuda_own_kernel(kind);
}

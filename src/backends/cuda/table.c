#include "backends/cuda/table.h"

static const lt_kernel *const kernels[LT_OP_KINDS] = {
    [LT_OP_SOURCE] = NULL,
};

const lt_kernel *lt_cuda_find_kernel(lt_op_kind kind) {
    return kernels[kind];
}

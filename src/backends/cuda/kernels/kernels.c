#include "backends/cuda/kernels/kernels.h"

#include <inttypes.h>

#include "backends/cuda/kernels/attention/attention.h"
#include "backends/cuda/kernels/copy/copy.h"
#include "backends/cuda/kernels/detection/detection.h"
#include "backends/cuda/kernels/elementwise/elementwise.h"
#include "backends/cuda/kernels/foreign/foreign.h"
#include "backends/cuda/kernels/index/index.h"
#include "backends/cuda/kernels/product/product.h"
#include "backends/cuda/kernels/recurrent/recurrent.h"
#include "backends/cuda/kernels/reduce/reduce.h"
#include "backends/cuda/kernels/window/window.h"
#include "ops/elementwise/check.h"

static const lt_kernel *const kernels[LT_OP_KINDS] = {
    [LT_OP_CONV] = &lt_cuda_plain_product,
    [LT_OP_PACK_FILTERS] = &lt_cuda_pack,
    [LT_OP_FILTER_GRADIENT] = &lt_cuda_plain_filter_gradient,
    [LT_OP_INTEGER_PRODUCT] = &lt_cuda_plain_product,
    [LT_OP_PACK_INTEGERS] = &lt_cuda_pack,
    [LT_OP_DOUBLE_CONV] = &lt_cuda_plain_product,
    [LT_OP_MATMUL] = &lt_cuda_plain_product,
    [LT_OP_PACK_MATRIX] = &lt_cuda_pack,
    [LT_OP_DOUBLE_MATMUL] = &lt_cuda_plain_product,
    [LT_OP_ATTENTION] = &lt_cuda_attention,
    [LT_OP_ATTENTION_GRADIENT] = &lt_cuda_attention_gradient,
    [LT_OP_MAP] = &lt_cuda_map,
    [LT_OP_RANDOM] = &lt_cuda_random,
    [LT_OP_IOTA] = &lt_cuda_iota,
    [LT_OP_TYPE_CHECK] = &lt_cuda_checked_copy,
    [LT_OP_RANGE_CHECK] = &lt_cuda_checked_copy,
    [LT_OP_REDUCE] = &lt_cuda_reduce,
    [LT_OP_CUMULATIVE_SUM] = &lt_cuda_cumulative_sum,
    [LT_OP_RECURRENT] = &lt_cuda_recurrent,
    [LT_OP_RECURRENT_GRADIENT] = &lt_cuda_recurrent,
    [LT_OP_POOL] = &lt_cuda_separable,
    [LT_OP_MAX_POOL_GRADIENT] = &lt_cuda_max_pool_gradient,
    [LT_OP_RESAMPLE] = &lt_cuda_separable,
    [LT_OP_SPREAD] = &lt_cuda_separable,
    [LT_OP_RESHAPE] = &lt_cuda_reshape,
    [LT_OP_DETACH] = &lt_cuda_reshape,
    [LT_OP_TRANSPOSE] = &lt_cuda_transpose,
    [LT_OP_SLICE] = &lt_cuda_slice,
    [LT_OP_UNSLICE] = &lt_cuda_unslice,
    [LT_OP_CONCAT] = &lt_cuda_concat,
    [LT_OP_GATHER] = &lt_cuda_gather,
    [LT_OP_SCATTER] = &lt_cuda_scatter,
    [LT_OP_TOP_INDICES] = &lt_cuda_top_indices,
    [LT_OP_TRUE_POSITIONS] = &lt_cuda_true_positions,
    [LT_OP_ROI_ALIGN] = &lt_cuda_roi_align,
    [LT_OP_ROI_ALIGN_GRADIENT] = &lt_cuda_roi_align,
    [LT_OP_SUPPRESS] = &lt_cuda_suppress,
    [LT_OP_FOREIGN] = &lt_cuda_foreign,
    [LT_OP_CUSTOM_GRADIENT] = &lt_cuda_reshape,
    [LT_OP_FUSED_MAP] = &lt_cuda_map,
    [LT_OP_FUSED_SUMS] = &lt_cuda_reduce,
    [LT_OP_FUSED_COPY] = &lt_cuda_fused_copy,
};

const lt_kernel *lt_cuda_own_kernel(lt_op_kind kind) {
    return kernels[kind];
}

lt_status lt_cuda_explain_fault(const lt_node *node, const lt_cuda_fault *fault, lt_error *error) {
    if (fault->kind == LT_CUDA_BAD_VALUE)
        return lt_fail_check(node, (lt_number){.integer = fault->values[0]}, error);
    return lt_fail(error, LT_ERROR_DATA, "index %" PRId64 " is out of range for an axis of size %" PRId64,
                   fault->values[0], fault->values[1]);
}

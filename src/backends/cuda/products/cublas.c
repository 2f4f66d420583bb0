#include "backends/cuda/products/cublas.h"

#include <limits.h>

#include "base/integers.h"

lt_status lt_cublas_load(lt_cublas *cublas, lt_error *error) {
    static const char *const symbols[] = {LT_CUBLAS_CALLS(LT_CUDA_SYMBOL) NULL};
    static const lt_cuda_library library = {
        .title = "cuBLAS",
        .files = {LT_CUBLAS_FILE(12), LT_CUBLAS_FILE(13)},
        .remedy = "install PyTorch for CUDA or the wheel nvidia-cublas-cu12, or name its folder in LOWTIDE_CUDA_PATH",
        .symbols = symbols,
    };
    return lt_cuda_load(&library, &cublas->calls, error);
}

static lt_status check(const lt_cublas *cublas, lt_cublas_status status, const char *doing, lt_error *error) {
    if (status == LT_CUBLAS_STATUS_SUCCESS)
        return LT_OK;
    return lt_fail(error, LT_ERROR_SYSTEM, "cuBLAS failed to %s: %s", doing,
                   cublas->calls.cublasGetStatusString(status));
}

static lt_status start(lt_cublas *cublas, lt_error *error) {
    lt_cublas_handle made = NULL;
    LT_TRY(check(cublas, cublas->calls.cublasCreate_v2(&made), "start", error));
    cublas->handle = made;
    return check(cublas, cublas->calls.cublasSetMathMode(made, LT_CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
                 "sum in float32", error);
}

bool lt_cublas_gemm_fits(const lt_cublas_gemm *gemm) {
    int64_t sizes = lt_max(lt_max(gemm->batches, gemm->depth), lt_max(gemm->rows, gemm->columns));
    int64_t strides = lt_max(lt_max(gemm->left.row_stride, gemm->right.row_stride), gemm->result.row_stride);
    return lt_max(sizes, strides) <= INT_MAX;
}

static int type_of(const lt_matrices *matrices) {
    return matrices->dtype == LT_F16 ? LT_CUDA_R_16F : matrices->dtype == LT_BF16 ? LT_CUDA_R_16BF : LT_CUDA_R_32F;
}

/* cuBLAS is column-major, so it is asked for the transpose of the result, with the operands swapped. */
lt_status lt_cublas_multiply(lt_cublas *cublas, lt_cu_stream stream, const lt_cublas_gemm *gemm, lt_error *error) {
    const lt_cublas_calls *calls = &cublas->calls;
    if (!cublas->handle)
        LT_TRY(start(cublas, error));
    /* Setting a stream takes the workspace away, so that comes first. */
    LT_TRY(check(cublas, calls->cublasSetStream_v2(cublas->handle, stream), "take a stream", error));
    LT_TRY(check(cublas, calls->cublasSetWorkspace_v2(cublas->handle, gemm->workspace, (size_t)gemm->workspace_bytes),
                 "take a workspace", error));
    const float one = 1, beta = gemm->adds;
    const lt_matrices *a = &gemm->right, *b = &gemm->left, *c = &gemm->result;
    lt_cublas_status status = calls->cublasGemmStridedBatchedEx(
        cublas->handle, gemm->over_rows ? LT_CUBLAS_OP_N : LT_CUBLAS_OP_T,
        gemm->over_rows ? LT_CUBLAS_OP_T : LT_CUBLAS_OP_N, (int)gemm->columns, (int)gemm->rows, (int)gemm->depth, &one,
        a->data, type_of(a), (int)a->row_stride, a->batch_stride, b->data, type_of(b), (int)b->row_stride,
        b->batch_stride, &beta, c->data, type_of(c), (int)c->row_stride, c->batch_stride, (int)gemm->batches,
        gemm->tf32 ? LT_CUBLAS_COMPUTE_32F_FAST_TF32 : LT_CUBLAS_COMPUTE_32F, LT_CUBLAS_GEMM_DEFAULT);
    return check(cublas, status, "multiply", error);
}

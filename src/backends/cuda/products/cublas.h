/* The part of cuBLAS that lowtide uses, with the numbers of cublas_api.h and library_types.h. */
#ifndef LT_BACKENDS_CUDA_PRODUCTS_CUBLAS_H
#define LT_BACKENDS_CUDA_PRODUCTS_CUBLAS_H

#include "backends/cuda/device/driver.h"

typedef int lt_cublas_status;
typedef struct cublasContext *lt_cublas_handle;

enum {
    LT_CUBLAS_STATUS_SUCCESS = 0,
    LT_CUBLAS_OP_N = 0,
    LT_CUBLAS_OP_T = 1,
    LT_CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16,
    LT_CUBLAS_COMPUTE_32F = 68,
    LT_CUBLAS_COMPUTE_32F_FAST_TF32 = 77,
    LT_CUBLAS_GEMM_DEFAULT = -1,

    LT_CUDA_R_32F = 0,
    LT_CUDA_R_16F = 2,
    LT_CUDA_R_16BF = 14
};

/* clang-format off */
#define LT_CUBLAS_CALLS(X)                                                                                             \
    X(const char *, cublasGetStatusString, (lt_cublas_status status))                                                  \
    X(lt_cublas_status, cublasCreate_v2, (lt_cublas_handle *handle))                                                   \
    X(lt_cublas_status, cublasDestroy_v2, (lt_cublas_handle handle))                                                   \
    X(lt_cublas_status, cublasSetMathMode, (lt_cublas_handle handle, int mode))                                        \
    X(lt_cublas_status, cublasSetStream_v2, (lt_cublas_handle handle, lt_cu_stream stream))                            \
    X(lt_cublas_status, cublasSetWorkspace_v2, (lt_cublas_handle handle, void *workspace, size_t bytes))               \
    X(lt_cublas_status, cublasGemmStridedBatchedEx,                                                                    \
      (lt_cublas_handle handle, int a_operation, int b_operation, int m, int n, int k, const void *alpha,              \
       const void *a, int a_type, int lda, long long a_stride, const void *b, int b_type, int ldb, long long b_stride, \
       const void *beta, void *c, int c_type, int ldc, long long c_stride, int batches, int compute, int algorithm))
/* clang-format on */

typedef struct lt_cublas_calls {
    LT_CUBLAS_CALLS(LT_CUDA_MEMBER)
} lt_cublas_calls;

typedef struct lt_cublas {
    lt_cublas_calls calls;
    lt_cublas_handle handle;
} lt_cublas;

/* A batch of row-major matrices on the card. The strides count elements. */
typedef struct lt_matrices {
    void *data;
    lt_dtype dtype;
    int64_t row_stride, batch_stride;
} lt_matrices;

/* With `over_rows`, the result is the transpose of `left` times `right`, and both have `depth` rows. Otherwise it is
 * `left` times the transpose of `right`, and both have `depth` columns. The sums are float32. */
typedef struct lt_cublas_gemm {
    lt_matrices left, right, result;
    int64_t batches, rows, columns, depth;
    bool over_rows, adds, tf32;
    void *workspace; /* Aligned to 256 bytes. */
    int64_t workspace_bytes;
} lt_cublas_gemm;

lt_status lt_cublas_load(lt_cublas *cublas, lt_error *error);

/* False if a size or a stride is too large for cuBLAS's integers. */
bool lt_cublas_gemm_fits(const lt_cublas_gemm *gemm);

lt_status lt_cublas_multiply(lt_cublas *cublas, lt_cu_stream stream, const lt_cublas_gemm *gemm, lt_error *error);

#endif

/* The stand-in for cuBLAS. It insists on a workspace, since the real one would otherwise take its own. */
#include <stdlib.h>
#include <string.h>

#include "arithmetic.h"
#include "library_api.h"
#include "streams.h"

struct cublasContext {
    CUstream stream;
    void *workspace;
    size_t workspace_bytes;
    bool reduces_in_float32;
};

/* Column-major, as stored. */
typedef struct matrices {
    char *data;
    real_type type;
    int64_t rows, columns, leading, stride;
} matrices;

typedef struct gemm {
    struct cublasContext context;
    matrices a, b, c;
    bool transposes_a, transposes_b;
    float alpha, beta;
    int64_t batches;
} gemm;

ENTRY_POINT const char *cublasGetStatusString(cublasStatus_t status) {
    return status == CUBLAS_STATUS_SUCCESS ? "the operation completed successfully" : "the emulated call has failed";
}

ENTRY_POINT cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
    LOCKED;
    if (context_status() != CUDA_SUCCESS)
        return refuse(CUBLAS_STATUS_NOT_INITIALIZED, "cuBLAS is started without a context");
    *handle = allocate(sizeof **handle);
    return CUBLAS_STATUS_SUCCESS;
}

ENTRY_POINT cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

ENTRY_POINT cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    handle->reduces_in_float32 = mode == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    return CUBLAS_STATUS_SUCCESS;
}

ENTRY_POINT cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, CUstream stream) {
    handle->stream = stream;
    handle->workspace = NULL;
    return CUBLAS_STATUS_SUCCESS;
}

ENTRY_POINT cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void *workspace, size_t bytes) {
    if ((uintptr_t)workspace % 256)
        return refuse(CUBLAS_STATUS_INVALID_VALUE, "cuBLAS's workspace is unaligned");
    handle->workspace = workspace;
    handle->workspace_bytes = bytes;
    return CUBLAS_STATUS_SUCCESS;
}

static char *column_of(const matrices *m, int64_t batch, int64_t column) {
    return m->data + (batch * m->stride + column * m->leading) * (int64_t)real_bytes(m->type);
}

/* Returns one matrix in dense column-major order, or its transpose. */
static float *load(const matrices *m, int64_t batch, bool transposes) {
    float *dense = allocate((size_t)(m->rows * m->columns) * sizeof(float));
    float *line = allocate((size_t)m->rows * sizeof(float));
    for (int64_t column = 0; column < m->columns && load_reals(line, column_of(m, batch, column), m->type, m->rows);
         column++)
        for (int64_t row = 0; row < m->rows; row++)
            dense[transposes ? row * m->columns + column : column * m->rows + row] = line[row];
    free(line);
    return dense;
}

static void multiply(const gemm *g, int64_t batch) {
    int64_t depth = g->transposes_a ? g->a.rows : g->a.columns, rows = g->c.rows;
    float *a = load(&g->a, batch, !g->transposes_a), *b = load(&g->b, batch, g->transposes_b);
    float *c = g->beta != 0 ? load(&g->c, batch, false) : allocate((size_t)(rows * g->c.columns) * sizeof(float));
    for (int64_t column = 0; column < g->c.columns && fault_status() == CUDA_SUCCESS; column++) {
        float *sums = c + column * rows;
        for (int64_t row = 0; row < rows; row++)
            sums[row] = g->beta * sums[row] + g->alpha * dot(a + row * depth, b + column * depth, depth);
        store_reals(column_of(&g->c, batch, column), g->c.type, sums, rows);
    }
    free(a);
    free(b);
    free(c);
}

static void run_gemm(void *work) {
    const gemm *g = work;
    counts.launches++, counts.library_calls++;
    spoil_workspace(g->context.workspace, (int64_t)g->context.workspace_bytes);
    for (int64_t batch = 0; batch < g->batches && fault_status() == CUDA_SUCCESS; batch++)
        multiply(g, batch);
}

static matrices describe(const void *data, cudaDataType type, bool transposed, int rows, int columns, int leading,
                         long long stride) {
    real_type real = type == CUDA_R_16F ? FLOAT16 : type == CUDA_R_16BF ? BFLOAT16 : FLOAT32;
    return (matrices){(char *)data, real, transposed ? columns : rows, transposed ? rows : columns, leading, stride};
}

static bool is_valid(const matrices *m) {
    return m->rows > 0 && m->columns > 0 && m->leading >= m->rows && (uintptr_t)m->data % real_bytes(m->type) == 0;
}

static bool is_supported(cudaDataType a, cudaDataType b, cudaDataType c, cublasComputeType_t compute) {
    bool known = a == CUDA_R_32F || a == CUDA_R_16F || (a == CUDA_R_16BF && card.capability >= 80);
    return known && a == b && (c == a || c == CUDA_R_32F) &&
           (compute == CUBLAS_COMPUTE_32F || (compute == CUBLAS_COMPUTE_32F_FAST_TF32 && a == CUDA_R_32F));
}

ENTRY_POINT cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t a_operation,
                                                      cublasOperation_t b_operation, int m, int n, int k,
                                                      const void *alpha, const void *a, cudaDataType a_type, int lda,
                                                      long long a_stride, const void *b, cudaDataType b_type, int ldb,
                                                      long long b_stride, const void *beta, void *c,
                                                      cudaDataType c_type, int ldc, long long c_stride, int batches,
                                                      cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
    LOCKED;
    if (context_status() != CUDA_SUCCESS)
        return CUBLAS_STATUS_EXECUTION_FAILED;
    if (!is_supported(a_type, b_type, c_type, compute) || algorithm != CUBLAS_GEMM_DEFAULT)
        return refuse(CUBLAS_STATUS_NOT_SUPPORTED, "cuBLAS has no product for these types");
    gemm g = {*handle,
              .transposes_a = a_operation != CUBLAS_OP_N,
              .transposes_b = b_operation != CUBLAS_OP_N,
              .alpha = *(const float *)alpha,
              .beta = *(const float *)beta,
              .batches = batches};
    g.a = describe(a, a_type, g.transposes_a, m, k, lda, a_stride);
    g.b = describe(b, b_type, g.transposes_b, k, n, ldb, b_stride);
    g.c = describe(c, c_type, false, m, n, ldc, c_stride);
    if (compute == CUBLAS_COMPUTE_32F_FAST_TF32)
        g.a.type = g.b.type = TF32;
    if (!is_valid(&g.a) || !is_valid(&g.b) || !is_valid(&g.c) || (batches > 1 && c_stride == 0))
        return refuse(CUBLAS_STATUS_INVALID_VALUE, "a matrix is empty or unaligned, or has too small a stride");
    if (!handle->workspace || !handle->reduces_in_float32)
        return refuse(CUBLAS_STATUS_INVALID_VALUE, "cuBLAS would take a workspace of its own, or sum in 16 bits");
    CUresult queued = enqueue(handle->stream, "cuBLAS", run_gemm, memcpy(allocate(sizeof g), &g, sizeof g));
    return queued == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

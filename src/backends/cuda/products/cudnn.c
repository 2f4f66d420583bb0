#include "backends/cuda/products/cudnn.h"

lt_status lt_cudnn_load(lt_cudnn *cudnn, lt_error *error) {
    static const char *const symbols[] = {LT_CUDNN_CALLS(LT_CUDA_SYMBOL) NULL};
    static const lt_cuda_library library = {
        .title = "cuDNN 9",
        .files = {LT_CUDNN_FILE},
        .remedy = "install PyTorch for CUDA or the wheel nvidia-cudnn-cu12, or name its folder in LOWTIDE_CUDA_PATH",
        .symbols = symbols,
    };
    static const char *const parts[] = {LT_CUDNN_PARTS};
    LT_TRY(lt_cuda_load(&library, &cudnn->calls, error));
    for (const char *const *part = parts; *part; part++)
        lt_cuda_load_beside(&cudnn->calls, *part);
    return LT_OK;
}

lt_status lt_cudnn_check(const lt_cudnn *cudnn, lt_cudnn_status status, const char *doing, lt_error *error) {
    if (status == LT_CUDNN_STATUS_SUCCESS)
        return LT_OK;
    return lt_fail(error, LT_ERROR_SYSTEM, "cuDNN failed to %s: %s", doing, cudnn->calls.cudnnGetErrorString(status));
}

lt_status lt_cudnn_begin(lt_cudnn *cudnn, lt_cu_stream stream, lt_error *error) {
    lt_cudnn_handle made = NULL;
    if (!cudnn->handle) {
        LT_TRY(lt_cudnn_check(cudnn, cudnn->calls.cudnnCreate(&made), "start", error));
        cudnn->handle = made;
    }
    return lt_cudnn_check(cudnn, cudnn->calls.cudnnSetStream(cudnn->handle, stream), "take a stream", error);
}

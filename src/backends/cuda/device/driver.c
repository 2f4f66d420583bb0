#include "backends/cuda/device/driver.h"

lt_status lt_cuda_load_driver(lt_cuda_driver *driver, lt_error *error) {
    static const char *const symbols[] = {LT_CUDA_DRIVER_CALLS(LT_CUDA_SYMBOL) NULL};
    static const lt_cuda_library library = {
        .title = "NVIDIA's driver",
        .files = {LT_DRIVER_FILE},
        .remedy = "install a driver for CUDA 12 or later; planning needs none if it is given a GPU profile",
        .symbols = symbols,
    };
    return lt_cuda_load(&library, driver, error);
}

lt_status lt_cuda_check(const lt_cuda_driver *driver, lt_cu_result result, const char *call, lt_error *error) {
    if (result == LT_CU_SUCCESS)
        return LT_OK;
    if (result == LT_CU_ERROR_OUT_OF_MEMORY)
        return lt_fail(error, LT_ERROR_SYSTEM,
                       "the card is full: CUDA's %s ran out of memory; give the card a smaller budget, or end other "
                       "programs that use it",
                       call);
    const char *text = NULL;
    driver->cuGetErrorString(result, &text);
    return lt_fail(error, LT_ERROR_SYSTEM, "CUDA's %s failed: %s (%d)", call, text ? text : "unknown error", result);
}

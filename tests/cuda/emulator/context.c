/* The driver's entry points for the device and its primary context. */
#include <stdio.h>

#include "ordering.h"
#include "streams.h"

#define MAX_NESTING 32

struct CUctx_st {
    int holders;
};

static bool initialised;
static struct CUctx_st primary;
static _Thread_local CUcontext stack[MAX_NESTING];
static _Thread_local int depth;

CUresult context_status(void) {
    if (!initialised)
        return CUDA_ERROR_NOT_INITIALIZED;
    return depth > 0 && stack[depth - 1]->holders > 0 ? fault_status() : CUDA_ERROR_INVALID_CONTEXT;
}

/* Opens an entry point that needs no context. */
#define ON_DEVICE(device)                                                                                              \
    LOCKED;                                                                                                            \
    if (!initialised || (device) != 0)                                                                                 \
    return initialised ? CUDA_ERROR_INVALID_DEVICE : CUDA_ERROR_NOT_INITIALIZED

ENTRY_POINT CUresult cuInit(unsigned flags) {
    LOCKED;
    if (flags || card.capability == 0)
        return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_NO_DEVICE;
    initialised = true;
    return CUDA_SUCCESS;
}

ENTRY_POINT CUresult cuDriverGetVersion(int *version) {
    *version = card.driver_version;
    return CUDA_SUCCESS;
}

ENTRY_POINT CUresult cuGetErrorString(CUresult result, const char **text) {
    static const struct {
        CUresult result;
        const char *text;
    } texts[] = {
        {CUDA_SUCCESS, "no error"},
        {CUDA_ERROR_INVALID_VALUE, "invalid argument"},
        {CUDA_ERROR_OUT_OF_MEMORY, "out of memory"},
        {CUDA_ERROR_NOT_INITIALIZED, "initialization error"},
        {CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected"},
        {CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"},
        {CUDA_ERROR_INVALID_IMAGE, "device kernel image is invalid"},
        {CUDA_ERROR_INVALID_CONTEXT, "invalid device context"},
        {CUDA_ERROR_NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device"},
        {CUDA_ERROR_INVALID_HANDLE, "invalid resource handle"},
        {CUDA_ERROR_NOT_FOUND, "named symbol not found"},
        {CUDA_ERROR_NOT_READY, "device not ready"},
        {CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"},
        {CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "part or all of the requested memory range is already mapped"},
        {CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "pointer does not correspond to a registered memory region"},
        {CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address"},
        {CUDA_ERROR_LAUNCH_FAILED, "unspecified launch failure"},
    };
    *text = NULL;
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        if (texts[i].result == result)
            *text = texts[i].text;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

ENTRY_POINT CUresult cuDeviceGetCount(int *count) {
    ON_DEVICE(0);
    *count = 1;
    return CUDA_SUCCESS;
}

ENTRY_POINT CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ON_DEVICE(ordinal);
    *device = 0;
    return CUDA_SUCCESS;
}

ENTRY_POINT CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    ON_DEVICE(device);
    snprintf(name, (size_t)length, "Emulated GPU");
    return CUDA_SUCCESS;
}

ENTRY_POINT CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
    ON_DEVICE(device);
    *bytes = (size_t)card.memory_bytes;
    return CUDA_SUCCESS;
}

/* Apart from its age, the card is an RTX 4060. */
ENTRY_POINT CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ON_DEVICE(device);
    const int facts[][2] = {
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, MAX_BLOCK_THREADS},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, MAX_SHARED_BYTES},
        {CU_DEVICE_ATTRIBUTE_WARP_SIZE, WARP},
        {CU_DEVICE_ATTRIBUTE_MAX_PITCH, INT32_MAX},
        {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 2460000},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 24},
        {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 8501000},
        {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 128},
        {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 24 << 20},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, card.capability / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, card.capability % 10},
    };
    for (size_t i = 0; i < sizeof facts / sizeof *facts; i++)
        if (facts[i][0] == (int)attribute) {
            *value = facts[i][1];
            return CUDA_SUCCESS;
        }
    return refuse(CUDA_ERROR_INVALID_VALUE, "device attribute %d is not emulated", (int)attribute);
}

ENTRY_POINT CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ON_DEVICE(device);
    primary.holders++;
    *context = &primary;
    return CUDA_SUCCESS;
}

ENTRY_POINT CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    ON_DEVICE(device);
    if (primary.holders == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (--primary.holders == 0)
        finish_all_streams();
    return CUDA_SUCCESS;
}

ENTRY_POINT CUresult cuCtxPushCurrent_v2(CUcontext context) {
    ON_DEVICE(0);
    if (context != &primary || primary.holders == 0 || depth == MAX_NESTING)
        return CUDA_ERROR_INVALID_CONTEXT;
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

ENTRY_POINT CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    ON_DEVICE(0);
    if (depth == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    depth--;
    if (context)
        *context = stack[depth];
    return CUDA_SUCCESS;
}

ENTRY_POINT CUresult cuCtxSetCurrent(CUcontext context) {
    depth -= depth > 0;
    return context ? cuCtxPushCurrent_v2(context) : CUDA_SUCCESS;
}

ENTRY_POINT CUresult cuCtxGetCurrent(CUcontext *context) {
    ON_DEVICE(0);
    *context = depth ? stack[depth - 1] : NULL;
    return CUDA_SUCCESS;
}

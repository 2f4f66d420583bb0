/* The part of the CUDA driver's API that lowtide uses, with the numbers and layouts of cuda.h. */
#ifndef LT_BACKENDS_CUDA_DEVICE_DRIVER_H
#define LT_BACKENDS_CUDA_DEVICE_DRIVER_H

#include "backends/cuda/device/libraries.h"

typedef int lt_cu_result;       /* CUresult */
typedef uint64_t lt_cu_address; /* CUdeviceptr */
typedef struct CUctx_st *lt_cu_context;
typedef struct CUstream_st *lt_cu_stream;
typedef struct CUevent_st *lt_cu_event;
typedef struct CUmod_st *lt_cu_module;
typedef struct CUfunc_st *lt_cu_function;

enum {
    LT_CU_SUCCESS = 0,
    LT_CU_ERROR_OUT_OF_MEMORY = 2,
    LT_CU_ERROR_NO_DEVICE = 100,

    LT_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    LT_CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE = 36,
    LT_CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH = 37,
    LT_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    LT_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,

    LT_CU_STREAM_NON_BLOCKING = 1,
    LT_CU_EVENT_DISABLE_TIMING = 2,
    LT_CU_MEMORYTYPE_HOST = 1,
    LT_CU_MEMORYTYPE_DEVICE = 2
};

/* One end of a CUDA_MEMCPY2D. */
typedef struct lt_cu_plane {
    size_t x_bytes, y;
    int memory_type;
    void *host;
    lt_cu_address device;
    void *array;
    size_t pitch;
} lt_cu_plane;

typedef struct lt_cu_copy_2d {
    lt_cu_plane source, destination;
    size_t width_bytes, height;
} lt_cu_copy_2d;

/* clang-format off */
#define LT_CUDA_DRIVER_CALLS(X)                                                                                        \
    X(lt_cu_result, cuInit, (unsigned flags))                                                                          \
    X(lt_cu_result, cuDriverGetVersion, (int *version))                                                                \
    X(lt_cu_result, cuGetErrorString, (lt_cu_result result, const char **text))                                        \
    X(lt_cu_result, cuDeviceGetCount, (int *count))                                                                    \
    X(lt_cu_result, cuDeviceGet, (int *device, int ordinal))                                                           \
    X(lt_cu_result, cuDeviceGetName, (char *name, int length, int device))                                             \
    X(lt_cu_result, cuDeviceGetAttribute, (int *value, int attribute, int device))                                     \
    X(lt_cu_result, cuDevicePrimaryCtxRetain, (lt_cu_context *context, int device))                                    \
    X(lt_cu_result, cuDevicePrimaryCtxRelease_v2, (int device))                                                        \
    X(lt_cu_result, cuCtxPushCurrent_v2, (lt_cu_context context))                                                      \
    X(lt_cu_result, cuCtxPopCurrent_v2, (lt_cu_context *context))                                                      \
    X(lt_cu_result, cuMemGetInfo_v2, (size_t *free_bytes, size_t *total_bytes))                                        \
    X(lt_cu_result, cuMemAlloc_v2, (lt_cu_address *address, size_t bytes))                                             \
    X(lt_cu_result, cuMemFree_v2, (lt_cu_address address))                                                             \
    X(lt_cu_result, cuMemHostRegister_v2, (void *memory, size_t bytes, unsigned flags))                                \
    X(lt_cu_result, cuMemHostUnregister, (void *memory))                                                               \
    X(lt_cu_result, cuMemcpyHtoDAsync_v2, (lt_cu_address to, const void *from, size_t bytes, lt_cu_stream stream))     \
    X(lt_cu_result, cuMemcpyDtoHAsync_v2, (void *to, lt_cu_address from, size_t bytes, lt_cu_stream stream))           \
    X(lt_cu_result, cuMemcpyDtoDAsync_v2, (lt_cu_address to, lt_cu_address from, size_t bytes, lt_cu_stream stream))   \
    X(lt_cu_result, cuMemcpy2DAsync_v2, (const lt_cu_copy_2d *copy, lt_cu_stream stream))                              \
    X(lt_cu_result, cuMemsetD8Async, (lt_cu_address to, unsigned char value, size_t bytes, lt_cu_stream stream))       \
    X(lt_cu_result, cuStreamCreate, (lt_cu_stream *stream, unsigned flags))                                            \
    X(lt_cu_result, cuStreamDestroy_v2, (lt_cu_stream stream))                                                         \
    X(lt_cu_result, cuStreamSynchronize, (lt_cu_stream stream))                                                        \
    X(lt_cu_result, cuStreamWaitEvent, (lt_cu_stream stream, lt_cu_event event, unsigned flags))                       \
    X(lt_cu_result, cuEventCreate, (lt_cu_event *event, unsigned flags))                                               \
    X(lt_cu_result, cuEventDestroy_v2, (lt_cu_event event))                                                            \
    X(lt_cu_result, cuEventRecord, (lt_cu_event event, lt_cu_stream stream))                                           \
    X(lt_cu_result, cuEventSynchronize, (lt_cu_event event))                                                           \
    X(lt_cu_result, cuModuleLoadData, (lt_cu_module *module, const void *image))                                       \
    X(lt_cu_result, cuModuleUnload, (lt_cu_module module))                                                             \
    X(lt_cu_result, cuModuleGetFunction, (lt_cu_function *function, lt_cu_module module, const char *name))            \
    X(lt_cu_result, cuLaunchKernel, (lt_cu_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,       \
                                     unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,      \
                                     lt_cu_stream stream, void **parameters, void **extra))
/* clang-format on */

typedef struct lt_cuda_driver {
    LT_CUDA_DRIVER_CALLS(LT_CUDA_MEMBER)
} lt_cuda_driver;

lt_status lt_cuda_load_driver(lt_cuda_driver *driver, lt_error *error);

/* Returns LT_OK for LT_CU_SUCCESS. Any other result is recorded as LT_ERROR_SYSTEM, with the driver's words for it. */
lt_status lt_cuda_check(const lt_cuda_driver *driver, lt_cu_result result, const char *call, lt_error *error);

/* Makes a call and gives its lt_status: LT_CU(&device->driver, error, cuStreamSynchronize, device->stream). */
#define LT_CU(driver, error, call, ...) lt_cuda_check(driver, (driver)->call(__VA_ARGS__), #call, error)

/* A view of the card's memory holds its addresses as pointers, which the host must never follow. */
static inline lt_cu_address lt_cu_address_of(const void *pointer) {
    return (lt_cu_address)(uintptr_t)pointer;
}

static inline char *lt_cu_pointer_to(lt_cu_address address) {
    return (char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

#endif

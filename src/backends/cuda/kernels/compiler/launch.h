/* Starts lowtide's own kernels. Each is compiled when a device first needs it. */
#ifndef LT_BACKENDS_CUDA_KERNELS_COMPILER_LAUNCH_H
#define LT_BACKENDS_CUDA_KERNELS_COMPILER_LAUNCH_H

#include "backends/cuda/device/device.h"

/* A kernel as the card knows it. No size is ever among the settings, so a model needs few compilations. */
typedef struct lt_cuda_entry {
    const char *file;     /* A path within the folder of the kernels. It and `name` must last as long as the device. */
    const char *name;     /* The __global__ function. */
    const char *settings; /* NULL, or the text that comes before the file's, and defines the macros that it asks for. */
} lt_cuda_entry;

/* Queues the kernel on the device's stream, in `blocks` blocks of LT_CUDA_THREADS. It has one parameter, a struct. */
lt_status lt_cuda_launch(lt_cuda_device *device, const lt_cuda_entry *entry, int64_t blocks, const void *arguments,
                         lt_error *error);

/* Loads NVRTC. The first launch does that otherwise. */
lt_status lt_cuda_open_compiler(lt_cuda_device *device, lt_error *error);

/* Unloads the device's kernels. Its context must be current, and its stream idle. */
void lt_cuda_close_compiler(lt_cuda_device *device);

#endif

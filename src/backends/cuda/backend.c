#include "backends/cuda/backend.h"

#include "backends/cuda/device/device.h"
#include "backends/cuda/kernels/compiler/launch.h"
#include "backends/cuda/table.h"

static void close_device(const lt_backend *backend) {
    lt_cuda_device *device = (lt_cuda_device *)backend;
    if (lt_cuda_enter(device, NULL) == LT_OK) {
        device->driver.cuStreamSynchronize(device->stream);
        lt_cuda_close_compiler(device);
        lt_cuda_leave(device);
    }
    lt_cuda_disconnect(device);
    lt_heap *heap = device->zone.heap;
    lt_zone_release(&device->zone);
    lt_heap_free(heap, device, sizeof *device);
}

lt_status lt_cuda_open(const lt_device_options *options, lt_heap *heap, const lt_backend **backend, lt_error *error) {
    lt_cuda_device *device = lt_heap_alloc(heap, sizeof *device);
    if (!device)
        return lt_out_of_memory(error);
    device->backend = (lt_backend){
        .name = "cuda",
        .find_kernel = lt_cuda_find_kernel,
        .reports_overflow = true,
        .close = close_device,
    };
    device->zone.heap = heap;
    device->tf32 = options->tf32;
    lt_status status = options->profile ? lt_cuda_find_profile(options->profile, &device->profile, error)
                                        : lt_cuda_connect(device, options->ordinal, error);
    if (status == LT_OK)
        *backend = &device->backend;
    else
        close_device(&device->backend);
    return status;
}

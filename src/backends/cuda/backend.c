#include "backends/cuda/backend.h"

#include <stdio.h>

#include "backends/cuda/device/link.h"
#include "backends/cuda/fusion/passes.h"
#include "backends/cuda/kernels/compiler/launch.h"
#include "backends/cuda/kernels/kernels.h"
#include "backends/cuda/kernels/self_check.h"
#include "backends/cuda/products/state.h"
#include "backends/cuda/spaces.h"
#include "backends/cuda/table.h"
#include "backends/cuda/training.h"

/* Allowances for the code and the tables of the driver, NVRTC, cuDNN and cuBLAS, which lowtide cannot count. On the
 * card they lie outside the budget, so a default budget leaves room for them. */
#define LIBRARY_HOST_BYTES (350 * LT_MIB)
#define LIBRARY_CARD_BYTES (512 * LT_MIB)

static void set_stream(const lt_device *interface, void *stream) {
    lt_cuda_take_stream(LT_CUDA_DEVICE_AROUND(interface, interface), stream);
}

static lt_status enter(const lt_device *interface, lt_error *error) {
    lt_cuda_device *device = LT_CUDA_DEVICE_AROUND(interface, interface);
    LT_TRY(lt_cuda_enter(device, error));
    lt_status status = lt_cuda_self_check(device, error);
    if (status != LT_OK)
        lt_cuda_leave(device);
    return status;
}

static void leave(const lt_device *interface) {
    lt_cuda_leave(LT_CUDA_DEVICE_AROUND(interface, interface));
}

static int mark(const lt_device *interface) {
    return lt_cuda_mark(LT_CUDA_DEVICE_AROUND(interface, interface));
}

static lt_status settle(const lt_device *interface, const lt_graph *graph, lt_fault *fault, lt_error *error) {
    lt_cuda_device *device = LT_CUDA_DEVICE_AROUND(interface, interface);
    lt_cuda_fault record = {0};
    lt_status copied = lt_cuda_finish_copies(device, error);
    LT_TRY(lt_cuda_take_fault(device, &record, error));
    if (!record.kind)
        return copied;
    if (record.node < 0 || record.node >= graph->node_count)
        return lt_fail(error, LT_ERROR_SYSTEM, "the card's record of a fault is damaged");
    *fault = (lt_fault){graph->nodes[record.node], record.kind == LT_CUDA_OVERFLOW};
    return fault->overflowed ? LT_OK : lt_cuda_explain_fault(fault->node, &record, error);
}

static void close_device(const lt_backend *backend) {
    lt_cuda_device *device = (lt_cuda_device *)backend;
    if (lt_cuda_enter(device, NULL) == LT_OK) {
        if (!device->caller.stream) /* The caller's stream has none of the device's work, and may be gone. */
            device->driver.cuStreamSynchronize(device->stream);
        lt_cuda_close_products(device);
        lt_cuda_close_compiler(device);
        lt_cuda_close_link(device);
        lt_cuda_leave(device);
    }
    lt_cuda_disconnect(device);
    lt_heap *heap = device->zone.heap;
    lt_zone_release(&device->zone);
    lt_heap_free(heap, device, sizeof *device);
}

static lt_status open_card(lt_cuda_device *device, const lt_device_options *options, lt_error *error) {
    LT_TRY(lt_cuda_connect(device, options, error));
    LT_TRY(lt_cuda_open_compiler(device, error));
    LT_TRY(lt_cuda_load_products(device, error));
    LT_TRY(lt_cuda_enter(device, error));
    lt_status status = lt_cuda_open_link(device, error);
    lt_cuda_leave(device);
    return status;
}

static void describe(lt_cuda_device *device, int ordinal) {
    int64_t free_bytes = device->profile.memory_bytes;
    snprintf(device->name, sizeof device->name, "cuda:%d", ordinal);
    device->interface = (lt_device){
        .model = device->profile.name,
        .default_budget = lt_max(lt_max(free_bytes - LIBRARY_CARD_BYTES, free_bytes / 2), 1),
        .block_bytes = LT_CUDA_BLOCK_BYTES,
        .fixed_bytes = LT_CUDA_BLOCK_BYTES,
        .host_bytes = LIBRARY_HOST_BYTES + LT_CUDA_STAGING_BYTES,
        .shared_bytes = LIBRARY_HOST_BYTES,
        .set_stream = set_stream,
        .enter = enter,
        .leave = leave,
        .mark = mark,
        .settle = settle,
        .update_traffic = lt_cuda_update_traffic,
    };
    lt_cuda_provide_spaces(device);
}

lt_status lt_cuda_open(const lt_device_options *options, lt_heap *heap, const lt_backend **backend, lt_error *error) {
    lt_cuda_device *device = lt_heap_alloc(heap, sizeof *device);
    if (!device)
        return lt_out_of_memory(error);
    device->backend = (lt_backend){
        .name = device->name,
        .device = &device->interface,
        .passes = lt_cuda_passes,
        .find_kernel = lt_cuda_find_kernel,
        .arena_space = &device->card_space,
        .spill_space = &device->pinned_space,
        .reports_overflow = true,
        .update = lt_cuda_update_weight,
        .add_squares = lt_cuda_sum_squares,
        .close = close_device,
    };
    device->zone.heap = heap;
    device->tf32 = options->tf32;
    lt_status status = options->profile ? lt_cuda_find_profile(options->profile, &device->zone, &device->profile, error)
                                        : open_card(device, options, error);
    if (status != LT_OK) {
        close_device(&device->backend);
        return status;
    }
    describe(device, options->ordinal);
    *backend = &device->backend;
    return LT_OK;
}

#include "backends/cuda/spaces.h"

#include "backends/cuda/device/link.h"
#include "backends/cuda/kernels/copy/copy.h"

/* What the card's copy engine takes for each contiguous piece. */
#define RUN_SECONDS 20e-9

/* ---- The card's memory ---- */

/* The contents of a block are lost whenever its size changes, and a new block is not zeroed. */
static bool resize_on_card(const lt_space *space, lt_heap *heap, lt_resizable_block *block, int64_t bytes) {
    const lt_cuda_device *device = LT_CUDA_DEVICE_AROUND(space, card_space);
    (void)heap;
    if (lt_cuda_enter(device, NULL) != LT_OK)
        return false;
    if (block->memory)
        lt_cuda_free(device, lt_cu_address_of(block->memory));
    lt_cu_address address = 0;
    bool allocated = bytes > 0 && lt_cuda_allocate(device, bytes, &address, NULL) == LT_OK;
    *block = allocated ? (lt_resizable_block){lt_cu_pointer_to(address), bytes, bytes, 0} : (lt_resizable_block){0};
    lt_cuda_leave(device);
    return allocated || bytes <= 0;
}

static bool start_copy(lt_copy *copy) {
    copy->status = lt_cuda_start_copy(LT_CUDA_DEVICE_AROUND(copy->space, card_space), copy, &copy->error);
    return copy->status == LT_OK;
}

static void follow_copy(lt_copy *copy) {
    lt_cuda_follow_copy(LT_CUDA_DEVICE_AROUND(copy->space, card_space), copy->direction);
}

static void slide(const lt_space *space, char *data, int64_t rows, int64_t pitch, int64_t shift, int64_t bytes) {
    lt_cuda_device *device = LT_CUDA_DEVICE_AROUND(space, card_space);
    lt_error error, *later = lt_cuda_later_error(device);
    if (lt_cuda_slide(device, data, rows, pitch, shift, bytes, &error) != LT_OK && later)
        *later = error;
}

static lt_status exchange(const lt_device *interface, bool writing, char *address, void *data, int64_t bytes,
                          lt_error *error) {
    const lt_cuda_device *device = LT_CUDA_DEVICE_AROUND(interface, interface);
    const lt_cuda_driver *driver = &device->driver;
    lt_cu_address on_card = lt_cu_address_of(address);
    if (bytes == 0)
        return LT_OK;
    LT_TRY(lt_cuda_enter(device, error));
    lt_status status = writing
                           ? LT_CU(driver, error, cuMemcpyHtoDAsync_v2, on_card, data, (size_t)bytes, device->stream)
                           : LT_CU(driver, error, cuMemcpyDtoHAsync_v2, data, on_card, (size_t)bytes, device->stream);
    if (status == LT_OK)
        status = LT_CU(driver, error, cuStreamSynchronize, device->stream);
    lt_cuda_leave(device);
    return status;
}

static lt_status explain_shortage(const lt_device *interface, int64_t bytes, lt_error *error) {
    const lt_cuda_device *device = LT_CUDA_DEVICE_AROUND(interface, interface);
    size_t free_bytes = 0, total_bytes = 0;
    LT_TRY(lt_cuda_enter(device, error));
    lt_status status = LT_CU(&device->driver, error, cuMemGetInfo_v2, &free_bytes, &total_bytes);
    lt_cuda_leave(device);
    LT_TRY(status);
    if (bytes == 0)
        return lt_fail(error, LT_ERROR_SYSTEM,
                       "out of memory that the card can copy from; give the host a smaller budget");
    if (device->caller.allocate)
        return lt_cuda_blame_allocator(bytes, error);
    return lt_fail(
        error, LT_ERROR_SYSTEM,
        "the card %s is full: %.0f MiB more are needed, and %.0f of its %.0f MiB are free; give it a smaller "
        "budget, or end other programs that use it",
        device->profile.name, (double)bytes / LT_MIB, (double)free_bytes / LT_MIB, (double)total_bytes / LT_MIB);
}

/* ---- Pinned memory ---- */

static bool resize_pinned(const lt_space *space, lt_heap *heap, lt_resizable_block *block, int64_t bytes) {
    lt_cuda_device *device = LT_CUDA_DEVICE_AROUND(space, pinned_space);
    if (lt_cuda_enter(device, NULL) != LT_OK)
        return false;
    bool resized = lt_cuda_resize_pinned(device, heap, block, bytes);
    lt_cuda_leave(device);
    return resized;
}

/* A copy is charged in full, although the kernels that do not need it go on meanwhile. */
static double copy_seconds(const lt_space *space, const lt_hardware *hardware, lt_direction direction, double runs,
                           double bytes) {
    const lt_cuda_profile *profile = &LT_CUDA_DEVICE_AROUND(space, pinned_space)->profile;
    (void)hardware, (void)direction;
    return profile->launch_seconds + runs * RUN_SECONDS + bytes / profile->link_bytes_per_second;
}

void lt_cuda_provide_spaces(lt_cuda_device *device) {
    device->card_space = (lt_space){.resize = resize_on_card, .start = start_copy, .wait = follow_copy, .slide = slide};
    device->pinned_space = (lt_space){.resize = resize_pinned, .copy_seconds = copy_seconds};
    device->interface.exchange = exchange;
    device->interface.explain_shortage = explain_shortage;
}

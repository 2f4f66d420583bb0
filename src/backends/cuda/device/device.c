#include "backends/cuda/device/device.h"

#define OLDEST_DRIVER 12000
#define OLDEST_CAPABILITY 75
#define BLOCK_ALIGNMENT 256 /* What the driver's own allocator guarantees, and cuBLAS asks of a workspace. */

static lt_status find_card(lt_cuda_device *device, int ordinal, lt_error *error) {
    const lt_cuda_driver *driver = &device->driver;
    int version = 0, count = 0;
    LT_TRY(LT_CU(driver, error, cuDriverGetVersion, &version));
    if (version < OLDEST_DRIVER)
        return lt_fail(error, LT_ERROR_SYSTEM, "NVIDIA's driver is too old: it has CUDA %d.%d, and lowtide needs %d.0",
                       version / 1000, version % 1000 / 10, OLDEST_DRIVER / 1000);
    lt_cu_result started = driver->cuInit(0);
    if (started != LT_CU_ERROR_NO_DEVICE) {
        LT_TRY(lt_cuda_check(driver, started, "cuInit", error));
        LT_TRY(LT_CU(driver, error, cuDeviceGetCount, &count));
    }
    if (ordinal >= count)
        return lt_fail(error, LT_ERROR_SYSTEM, "there is no card cuda:%d; NVIDIA's driver sees %d", ordinal, count);
    return LT_CU(driver, error, cuDeviceGet, &device->card, ordinal);
}

static lt_status read_attribute(const lt_cuda_device *device, int attribute, int *value, lt_error *error) {
    return LT_CU(&device->driver, error, cuDeviceGetAttribute, value, attribute, device->card);
}

static lt_status read_profile(lt_cuda_device *device, lt_error *error) {
    lt_cuda_profile *profile = &device->profile;
    int major = 0, minor = 0;
    LT_TRY(LT_CU(&device->driver, error, cuDeviceGetName, profile->name, sizeof profile->name - 1, device->card));
    LT_TRY(read_attribute(device, LT_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major, error));
    LT_TRY(read_attribute(device, LT_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor, error));
    LT_TRY(read_attribute(device, LT_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &profile->multiprocessors, error));
    profile->capability = major * 10 + minor;
    if (profile->capability < OLDEST_CAPABILITY)
        return lt_fail(error, LT_ERROR_SYSTEM,
                       "the card %s is too old: its compute capability is %d.%d, and lowtide needs 7.5 (Turing)",
                       profile->name, major, minor);
    return lt_cuda_find_speeds(&device->zone, profile, error);
}

void lt_cuda_take_stream(lt_cuda_device *device, void *stream) {
    device->stream = stream == LT_DEFAULT_CUDA_STREAM ? NULL : stream; /* NOLINT(performance-no-int-to-ptr) */
}

/* A caching allocator hands out memory that the stream's queue may still use. The next run may have another stream, so
 * that work is waited for now. */
lt_status lt_cuda_allocate(const lt_cuda_device *device, int64_t bytes, lt_cu_address *address, lt_error *error) {
    const lt_device_options *caller = &device->caller;
    if (!caller->allocate)
        return LT_CU(&device->driver, error, cuMemAlloc_v2, address, (size_t)bytes);
    lt_cu_address given = lt_cu_address_of(caller->allocate(caller->user, (size_t)bytes));
    lt_status status = given && given % BLOCK_ALIGNMENT == 0
                           ? LT_CU(&device->driver, error, cuStreamSynchronize, device->stream)
                           : lt_cuda_blame_allocator(bytes, error);
    if (status == LT_OK)
        *address = given;
    else if (given)
        lt_cuda_free(device, given);
    return status;
}

lt_status lt_cuda_blame_allocator(int64_t bytes, lt_error *error) {
    return lt_fail(error, LT_ERROR_SYSTEM, "device_allocate has not given %.0f MiB that are aligned to %d bytes",
                   (double)bytes / LT_MIB, BLOCK_ALIGNMENT);
}

void lt_cuda_free(const lt_cuda_device *device, lt_cu_address address) {
    if (device->caller.free)
        device->caller.free(device->caller.user, lt_cu_pointer_to(address));
    else
        device->driver.cuMemFree_v2(address);
}

static lt_status clear_fault(const lt_cuda_device *device, lt_error *error) {
    LT_TRY(LT_CU(&device->driver, error, cuMemsetD8Async, device->fault, 0, sizeof(lt_cuda_fault), device->stream));
    return LT_CU(&device->driver, error, cuStreamSynchronize, device->stream);
}

static lt_status set_up(lt_cuda_device *device, lt_error *error) {
    const lt_cuda_driver *driver = &device->driver;
    size_t free_bytes = 0, total_bytes = 0;
    LT_TRY(LT_CU(driver, error, cuMemGetInfo_v2, &free_bytes, &total_bytes));
    device->profile.memory_bytes = (int64_t)free_bytes;
    if (device->caller.stream)
        lt_cuda_take_stream(device, device->caller.stream);
    else
        LT_TRY(LT_CU(driver, error, cuStreamCreate, &device->stream, LT_CU_STREAM_NON_BLOCKING));
    LT_TRY(lt_cuda_allocate(device, LT_CUDA_BLOCK_BYTES, &device->fault, error));
    device->workspace = device->fault + (LT_CUDA_BLOCK_BYTES - LT_CUDA_WORKSPACE_BYTES);
    return clear_fault(device, error);
}

lt_status lt_cuda_connect(lt_cuda_device *device, const lt_device_options *options, lt_error *error) {
    device->caller = *options;
    LT_TRY(lt_cuda_load_driver(&device->driver, error));
    LT_TRY(find_card(device, options->ordinal, error));
    LT_TRY(read_profile(device, error));
    LT_TRY(LT_CU(&device->driver, error, cuDevicePrimaryCtxRetain, &device->context, device->card));
    LT_TRY(lt_cuda_enter(device, error));
    lt_status status = set_up(device, error);
    lt_cuda_leave(device);
    return status;
}

void lt_cuda_disconnect(lt_cuda_device *device) {
    const lt_cuda_driver *driver = &device->driver;
    if (!device->context)
        return;
    if (lt_cuda_enter(device, NULL) == LT_OK) {
        if (device->fault)
            lt_cuda_free(device, device->fault);
        if (device->stream && !device->caller.stream)
            driver->cuStreamDestroy_v2(device->stream);
        lt_cuda_leave(device);
    }
    driver->cuDevicePrimaryCtxRelease_v2(device->card);
    device->context = NULL;
}

lt_status lt_cuda_enter(const lt_cuda_device *device, lt_error *error) {
    if (!device->context)
        return lt_fail(error, LT_ERROR_USAGE, "a GPU profile serves only to plan; leave it out to run on the card");
    return LT_CU(&device->driver, error, cuCtxPushCurrent_v2, device->context);
}

void lt_cuda_leave(const lt_cuda_device *device) {
    lt_cu_context left;
    device->driver.cuCtxPopCurrent_v2(&left);
}

lt_status lt_cuda_take_fault(lt_cuda_device *device, lt_cuda_fault *fault, lt_error *error) {
    const lt_cuda_driver *driver = &device->driver;
    LT_TRY(LT_CU(driver, error, cuMemcpyDtoHAsync_v2, fault, device->fault, sizeof *fault, device->stream));
    LT_TRY(LT_CU(driver, error, cuStreamSynchronize, device->stream));
    return fault->kind ? clear_fault(device, error) : LT_OK;
}

void lt_cuda_price(const lt_machine *machine, lt_cuda_math math, int library_calls, lt_cost *cost) {
    const lt_cuda_profile *profile = &lt_cuda_device_of(machine)->profile;
    cost->seconds = (cost->launches - library_calls) * profile->launch_seconds +
                    library_calls * profile->library_call_seconds + cost->moved_bytes / profile->bytes_per_second +
                    cost->link_bytes / profile->link_bytes_per_second +
                    cost->multiply_adds / profile->multiply_adds_per_second[math];
}

#include "backends/cuda/kernels/compiler/launch.h"

#include <string.h>

#include "backends/cuda/kernels/common/arguments.h"
#include "backends/cuda/kernels/compiler/disk_cache.h"
#include "backends/cuda/kernels/compiler/source.h"

#define BUCKETS 256

/* The kernels of one file with the same settings lie in one bucket, and share a module. */
typedef struct loaded_kernel {
    struct loaded_kernel *next;
    lt_cuda_entry entry;
    lt_cu_module module;
    bool owns_module;
    lt_cu_function function;
} loaded_kernel;

struct lt_cuda_compiler {
    lt_nvrtc nvrtc;
    loaded_kernel *buckets[BUCKETS];
};

lt_status lt_cuda_open_compiler(lt_cuda_device *device, lt_error *error) {
    lt_nvrtc nvrtc;
    int version = 0;
    LT_TRY(LT_CU(&device->driver, error, cuDriverGetVersion, &version));
    LT_TRY(lt_nvrtc_open(&nvrtc, version, device->profile.capability, error));
    if (!(device->compiler = LT_NEW(&device->zone, struct lt_cuda_compiler, 1)))
        return lt_out_of_memory(error);
    device->compiler->nvrtc = nvrtc;
    return LT_OK;
}

static int append(void *end, const char *text, size_t length) {
    memcpy(*(char **)end, text, length);
    *(char **)end += length;
    return 0;
}

static lt_status make_source(const lt_cuda_entry *entry, lt_zone *zone, char **source, lt_error *error) {
    lt_writer counter = {0};
    if (!lt_cuda_put_source(&counter, entry->file, entry->settings))
        return lt_fail(error, LT_ERROR_SYSTEM, "this build lacks the kernels of %s", entry->file);
    char *end = *source = LT_NEW(zone, char, counter.bytes + 1);
    if (!end)
        return lt_out_of_memory(error);
    lt_writer out = lt_callback_writer(append, &end, "", LT_STACK_BUFFER(1024), error);
    lt_cuda_put_source(&out, entry->file, entry->settings);
    return lt_writer_flush(&out);
}

/* An image from the disk that the driver refuses is compiled again, and replaced. */
static lt_status load_module(lt_cuda_device *device, const lt_cuda_entry *entry, lt_zone *zone, lt_cu_module *module,
                             lt_error *error) {
    const lt_nvrtc *nvrtc = &device->compiler->nvrtc;
    char *source = NULL;
    lt_cuda_image image;
    LT_TRY(make_source(entry, zone, &source, error));
    if (lt_cuda_recall_image(nvrtc, source, zone, &image) &&
        device->driver.cuModuleLoadData(module, image.data) == LT_CU_SUCCESS)
        return LT_OK;
    LT_TRY(lt_nvrtc_compile(nvrtc, entry->file, source, zone, &image, error));
    LT_TRY(LT_CU(&device->driver, error, cuModuleLoadData, module, image.data));
    lt_cuda_keep_image(nvrtc, source, zone, &image);
    return LT_OK;
}

/* Adds a kernel to its bucket, as yet without its function. `module` is NULL unless a sibling has loaded it. */
static lt_status add_kernel(lt_cuda_device *device, const lt_cuda_entry *entry, lt_cu_module module,
                            loaded_kernel **bucket, lt_error *error) {
    loaded_kernel *kernel = LT_NEW(&device->zone, loaded_kernel, 1);
    const char *settings = lt_zone_string(&device->zone, entry->settings, strlen(entry->settings));
    if (!kernel || !settings)
        return lt_out_of_memory(error);
    *kernel = (loaded_kernel){*bucket, {entry->file, entry->name, settings}, module, .owns_module = !module};
    lt_zone zone = {.heap = device->zone.heap};
    lt_status status = module ? LT_OK : load_module(device, entry, &zone, &kernel->module, error);
    lt_zone_release(&zone);
    if (status == LT_OK)
        *bucket = kernel;
    return status;
}

static lt_status find_kernel(lt_cuda_device *device, const lt_cuda_entry *entry, loaded_kernel **found,
                             lt_error *error) {
    uint64_t hash = lt_cuda_hash(LT_CUDA_NO_HASH, entry->file, strlen(entry->file));
    hash = lt_cuda_hash(hash, entry->settings, strlen(entry->settings));
    loaded_kernel **bucket = &device->compiler->buckets[(hash >> 32) % BUCKETS];
    lt_cu_module module = NULL;
    for (loaded_kernel *kernel = *bucket; kernel; kernel = kernel->next) {
        if (strcmp(kernel->entry.file, entry->file) != 0 || strcmp(kernel->entry.settings, entry->settings) != 0)
            continue;
        module = kernel->module;
        *found = kernel;
        if (strcmp(kernel->entry.name, entry->name) == 0)
            return LT_OK;
    }
    LT_TRY(add_kernel(device, entry, module, bucket, error));
    *found = *bucket;
    return LT_OK;
}

lt_status lt_cuda_launch(lt_cuda_device *device, const lt_cuda_entry *entry, int64_t blocks, const void *arguments,
                         lt_error *error) {
    if (blocks > INT32_MAX)
        return lt_fail(error, LT_ERROR_DATA, "a step of %s is too large for a card", entry->name);
    if (!device->compiler)
        LT_TRY(lt_cuda_open_compiler(device, error));
    loaded_kernel *kernel = NULL;
    LT_TRY(find_kernel(device, &(lt_cuda_entry){entry->file, entry->name, entry->settings ? entry->settings : ""},
                       &kernel, error));
    if (!kernel->function)
        LT_TRY(LT_CU(&device->driver, error, cuModuleGetFunction, &kernel->function, kernel->module, entry->name));
    /* A launch with nothing to do is still made, since the plan has counted it. */
    return LT_CU(&device->driver, error, cuLaunchKernel, kernel->function, (unsigned)lt_max(blocks, 1), 1, 1,
                 LT_CUDA_THREADS, 1, 1, 0, device->stream, (void *[]){(void *)arguments}, NULL);
}

void lt_cuda_close_compiler(lt_cuda_device *device) {
    for (int i = 0; device->compiler && i < BUCKETS; i++)
        for (const loaded_kernel *kernel = device->compiler->buckets[i]; kernel; kernel = kernel->next)
            if (kernel->owns_module)
                device->driver.cuModuleUnload(kernel->module);
    device->compiler = NULL;
}

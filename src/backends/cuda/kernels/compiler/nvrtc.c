#include "backends/cuda/kernels/compiler/nvrtc.h"

#include <stdio.h>

#include "base/integers.h"

#define MOST_TARGETS 128

static lt_status check(const lt_nvrtc *nvrtc, int result, lt_error *error) {
    return result == 0 ? LT_OK
                       : lt_fail(error, LT_ERROR_SYSTEM, "NVRTC failed: %s", nvrtc->calls.nvrtcGetErrorString(result));
}

/* A driver runs the code of its own major version of CUDA, and of earlier ones. */
static lt_status load(lt_nvrtc *nvrtc, int driver_version, lt_error *error) {
    static const char *const symbols[] = {LT_NVRTC_CALLS(LT_CUDA_SYMBOL) NULL};
    static const lt_cuda_library any = {
        .title = "NVRTC",
        .files = {LT_NVRTC_FILE(13), LT_NVRTC_FILE(12)},
        .remedy = "install PyTorch's build for CUDA, the wheel nvidia-cuda-nvrtc-cu12, or the CUDA toolkit",
        .symbols = symbols,
    };
    lt_cuda_library older = {"NVRTC 12", {LT_NVRTC_FILE(12)}, any.remedy, symbols};
    return lt_cuda_load(driver_version >= 13000 ? &any : &older, &nvrtc->calls, error);
}

/* If this library is missing, the first compilation says so. */
static void load_builtins(const lt_nvrtc *nvrtc) {
    char file[64];
    snprintf(file, sizeof file, LT_NVRTC_BUILTINS_FILE, nvrtc->major, nvrtc->minor);
    lt_cuda_load_beside(&nvrtc->calls, file);
}

/* Code for a generation's first card runs on all of it. The others between may be systems on a chip, whose code runs on
 * nothing else. */
static lt_status choose_target(lt_nvrtc *nvrtc, int capability, lt_error *error) {
    int targets[MOST_TARGETS], count = 0;
    LT_TRY(check(nvrtc, nvrtc->calls.nvrtcGetNumSupportedArchs(&count), error));
    if (count > MOST_TARGETS)
        return lt_fail(error, LT_ERROR_SYSTEM, "NVRTC lists %d kinds of card, which is too many", count);
    LT_TRY(check(nvrtc, nvrtc->calls.nvrtcGetSupportedArchs(targets), error));
    nvrtc->capability = 0;
    for (int i = 0; i < count; i++)
        if (targets[i] > nvrtc->capability &&
            (targets[i] == capability || (targets[i] < capability && targets[i] % 10 == 0)))
            nvrtc->capability = targets[i];
    nvrtc->portable = nvrtc->capability / 10 != capability / 10;
    if (nvrtc->capability == 0)
        return lt_fail(error, LT_ERROR_SYSTEM, "NVRTC %d.%d no longer compiles for compute capability %d.%d",
                       nvrtc->major, nvrtc->minor, capability / 10, capability % 10);
    return LT_OK;
}

lt_status lt_nvrtc_open(lt_nvrtc *nvrtc, int driver_version, int capability, lt_error *error) {
    LT_TRY(load(nvrtc, driver_version, error));
    LT_TRY(check(nvrtc, nvrtc->calls.nvrtcVersion(&nvrtc->major, &nvrtc->minor), error));
    load_builtins(nvrtc);
    return choose_target(nvrtc, capability, error);
}

/* NVRTC gives out each of its results by a pair of calls. */
static lt_status fetch(const lt_nvrtc *nvrtc, lt_nvrtc_handle program, int (*measure)(lt_nvrtc_handle, size_t *),
                       int (*copy)(lt_nvrtc_handle, char *), lt_zone *zone, lt_cuda_image *result, lt_error *error) {
    size_t bytes = 0;
    LT_TRY(check(nvrtc, measure(program, &bytes), error));
    *result = (lt_cuda_image){LT_NEW(zone, char, (int64_t)bytes + 1), (int64_t)bytes};
    return result->data ? check(nvrtc, copy(program, result->data), error) : lt_out_of_memory(error);
}

static lt_status build(const lt_nvrtc *nvrtc, lt_nvrtc_handle program, const char *name, lt_zone *zone,
                       lt_cuda_image *image, lt_error *error) {
    char target[48];
    snprintf(target, sizeof target, "--gpu-architecture=%s_%d", nvrtc->portable ? "compute" : "sm", nvrtc->capability);
    const char *options[] = {target, LT_NVRTC_OPTIONS};
    int result = nvrtc->calls.nvrtcCompileProgram(program, LT_COUNT(options), options);
    if (result != 0) {
        lt_cuda_image log;
        LT_TRY(fetch(nvrtc, program, nvrtc->calls.nvrtcGetProgramLogSize, nvrtc->calls.nvrtcGetProgramLog, zone, &log,
                     error));
        return lt_fail(error, LT_ERROR_SYSTEM, "NVRTC %d.%d cannot compile %s (%s): %s", nvrtc->major, nvrtc->minor,
                       name, nvrtc->calls.nvrtcGetErrorString(result), log.data);
    }
    if (nvrtc->portable)
        return fetch(nvrtc, program, nvrtc->calls.nvrtcGetPTXSize, nvrtc->calls.nvrtcGetPTX, zone, image, error);
    return fetch(nvrtc, program, nvrtc->calls.nvrtcGetCUBINSize, nvrtc->calls.nvrtcGetCUBIN, zone, image, error);
}

lt_status lt_nvrtc_compile(const lt_nvrtc *nvrtc, const char *name, const char *source, lt_zone *zone,
                           lt_cuda_image *image, lt_error *error) {
    lt_nvrtc_handle program = NULL;
    LT_TRY(check(nvrtc, nvrtc->calls.nvrtcCreateProgram(&program, source, name, 0, NULL, NULL), error));
    lt_status status = build(nvrtc, program, name, zone, image, error);
    nvrtc->calls.nvrtcDestroyProgram(&program);
    return status;
}

/* The stand-in for NVRTC. It checks a source, and passes it on to the driver as the image. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "card.h"
#include "compiler.h"

struct _nvrtcProgram {
    char *source, *log, *image;
    bool is_virtual; /* True if it was compiled for compute_XY, and so has PTX but no cubin. */
};

static const int architectures[] = {70, 75, 80, 86, 87, 89, 90, 100, 101, 120};
enum { ARCHITECTURES = sizeof architectures / sizeof *architectures };

/* No release has this number, so a cache of real cubins cannot take the emulator's images for its own. */
ENTRY_POINT nvrtcResult nvrtcVersion(int *major, int *minor) {
    *major = 12, *minor = 99;
    return NVRTC_SUCCESS;
}

ENTRY_POINT const char *nvrtcGetErrorString(nvrtcResult result) {
    return result == NVRTC_SUCCESS                ? "NVRTC_SUCCESS"
           : result == NVRTC_ERROR_COMPILATION    ? "NVRTC_ERROR_COMPILATION"
           : result == NVRTC_ERROR_INVALID_OPTION ? "NVRTC_ERROR_INVALID_OPTION"
                                                  : "NVRTC_ERROR_INVALID_INPUT";
}

ENTRY_POINT nvrtcResult nvrtcGetNumSupportedArchs(int *count) {
    *count = ARCHITECTURES;
    return NVRTC_SUCCESS;
}

ENTRY_POINT nvrtcResult nvrtcGetSupportedArchs(int *list) {
    memcpy(list, architectures, sizeof architectures);
    return NVRTC_SUCCESS;
}

ENTRY_POINT nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *name, int headers,
                                           const char *const *contents, const char *const *names) {
    (void)name, (void)contents, (void)names;
    if (!source || headers)
        return refuse(NVRTC_ERROR_INVALID_INPUT, "a program has no source, or has headers");
    *program = allocate(sizeof **program);
    (*program)->source = strdup(source);
    return NVRTC_SUCCESS;
}

ENTRY_POINT nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
    if (!program || !*program)
        return NVRTC_ERROR_INVALID_PROGRAM;
    free((*program)->source);
    free((*program)->log);
    free((*program)->image);
    free(*program);
    *program = NULL;
    return NVRTC_SUCCESS;
}

static const char *value_of(const char *option, const char *name) {
    return strncmp(option, name, strlen(name)) == 0 ? option + strlen(name) : NULL;
}

static bool read_architecture(const char *text, nvrtcProgram program, int *architecture) {
    program->is_virtual = value_of(text, "compute_");
    const char *number = value_of(text, program->is_virtual ? "compute_" : "sm_");
    *architecture = number ? (int)strtol(number, NULL, 10) : 0;
    for (int i = 0; i < ARCHITECTURES; i++)
        if (architectures[i] == *architecture)
            return true;
    return false;
}

static bool read_option(const char *option, nvrtcProgram program, int *architecture) {
    static const char *const without_effect[] = {"std=c++17", "fmad=false", "fmad=true", "default-device", "lineinfo"};
    option += strspn(option, "-");
    const char *target = value_of(option, "arch=") ? value_of(option, "arch=") : value_of(option, "gpu-architecture=");
    for (size_t i = 0; i < sizeof without_effect / sizeof *without_effect; i++)
        if (strcmp(option, without_effect[i]) == 0)
            return true;
    return target && read_architecture(target, program, architecture);
}

ENTRY_POINT nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
    if (!program || program->image || program->log)
        return NVRTC_ERROR_INVALID_PROGRAM;
    int architecture = architectures[0];
    program->is_virtual = true;
    for (int i = 0; i < count; i++)
        if (!read_option(options[i], program, &architecture))
            return refuse(NVRTC_ERROR_INVALID_OPTION, "NVRTC's option %s is invalid, or not emulated", options[i]);
    program->log = check_source(program->source);
    if (program->log)
        return NVRTC_ERROR_COMPILATION;
    if (asprintf(&program->image, WRITTEN_IMAGE_HEADER "%s", program->is_virtual ? "compute" : "sm", architecture,
                 program->source) < 0)
        abort();
    return NVRTC_SUCCESS;
}

static nvrtcResult give_text(const char *text, char *to, size_t *bytes) {
    size_t size = text ? strlen(text) + 1 : 0;
    if (bytes)
        *bytes = size;
    if (to && text)
        memcpy(to, text, size);
    return NVRTC_SUCCESS;
}

ENTRY_POINT nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *bytes) {
    return give_text(program->log ? program->log : "", NULL, bytes);
}

ENTRY_POINT nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) {
    return give_text(program->log ? program->log : "", log, NULL);
}

ENTRY_POINT nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *bytes) {
    return give_text(program->is_virtual ? NULL : program->image, NULL, bytes);
}

ENTRY_POINT nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *cubin) {
    return give_text(program->is_virtual ? NULL : program->image, cubin, NULL);
}

ENTRY_POINT nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t *bytes) {
    return give_text(program->image, NULL, bytes);
}

ENTRY_POINT nvrtcResult nvrtcGetPTX(nvrtcProgram program, char *ptx) {
    return give_text(program->image, ptx, NULL);
}

/* Compiles CUDA C with NVRTC, which needs no card. */
#ifndef LT_BACKENDS_CUDA_KERNELS_COMPILER_NVRTC_H
#define LT_BACKENDS_CUDA_KERNELS_COMPILER_NVRTC_H

#include "backends/cuda/device/libraries.h"
#include "base/memory.h"

typedef struct lt_nvrtc_program *lt_nvrtc_handle; /* nvrtcProgram */

/* clang-format off */
#define LT_NVRTC_CALLS(X)                                                                                              \
    X(int, nvrtcVersion, (int *major, int *minor))                                                                     \
    X(const char *, nvrtcGetErrorString, (int result))                                                                 \
    X(int, nvrtcGetNumSupportedArchs, (int *count))                                                                    \
    X(int, nvrtcGetSupportedArchs, (int *capabilities))                                                                \
    X(int, nvrtcCreateProgram, (lt_nvrtc_handle *program, const char *source, const char *name, int header_count,      \
                                const char *const *headers, const char *const *header_names))                          \
    X(int, nvrtcDestroyProgram, (lt_nvrtc_handle *program))                                                            \
    X(int, nvrtcCompileProgram, (lt_nvrtc_handle program, int option_count, const char *const *options))               \
    X(int, nvrtcGetProgramLogSize, (lt_nvrtc_handle program, size_t *bytes))                                           \
    X(int, nvrtcGetProgramLog, (lt_nvrtc_handle program, char *log))                                                   \
    X(int, nvrtcGetCUBINSize, (lt_nvrtc_handle program, size_t *bytes))                                                \
    X(int, nvrtcGetCUBIN, (lt_nvrtc_handle program, char *image))                                                      \
    X(int, nvrtcGetPTXSize, (lt_nvrtc_handle program, size_t *bytes))                                                  \
    X(int, nvrtcGetPTX, (lt_nvrtc_handle program, char *image))
/* clang-format on */

/* Without contraction, a map rounds each of its terms as the CPU does. Products ask for their fused multiply-adds. The
 * last option lets generic lambdas run on the card. */
#define LT_NVRTC_OPTIONS "--std=c++17", "--fmad=false", "-default-device"

typedef struct lt_nvrtc {
    struct {
        LT_NVRTC_CALLS(LT_CUDA_MEMBER)
    } calls;
    int major, minor;
    int capability; /* What it compiles for. */
    bool portable;  /* True if it does not know the card, and so gives PTX for the driver to finish. */
} lt_nvrtc;

/* What the driver loads as a module. */
typedef struct lt_cuda_image {
    char *data;
    int64_t bytes;
} lt_cuda_image;

/* Finds an NVRTC whose code a driver of this version can load, and aims it at a card's compute capability. */
lt_status lt_nvrtc_open(lt_nvrtc *nvrtc, int driver_version, int capability, lt_error *error);

/* `name` is for messages. The image lives in `zone`. */
lt_status lt_nvrtc_compile(const lt_nvrtc *nvrtc, const char *name, const char *source, lt_zone *zone,
                           lt_cuda_image *image, lt_error *error);

#endif

/* What NVIDIA's libraries are called on this system, and where they and the compiled kernels lie. */
#ifndef LT_BACKENDS_CUDA_DEVICE_PLACES_H
#define LT_BACKENDS_CUDA_DEVICE_PLACES_H

#if defined(_WIN32)
#define LT_DRIVER_FILE "nvcuda.dll"
#define LT_NVRTC_FILE(major) "nvrtc64_" #major "0_0.dll"
#define LT_NVRTC_BUILTINS_FILE "nvrtc-builtins64_%d%d.dll"
#define LT_CUBLAS_FILE(major) "cublas64_" #major ".dll"
#define LT_CUDNN_FILE "cudnn64_9.dll"
/* cuDNN opens these by their bare names. Older releases lack the last two. */
#define LT_CUDNN_PARTS                                                                                                 \
    "cudnn_graph64_9.dll", "cudnn_heuristic64_9.dll", "cudnn_engines_precompiled64_9.dll",                             \
        "cudnn_engines_runtime_compiled64_9.dll", "cudnn_engines_tensor_ir64_9.dll", "cudnn_ext64_9.dll", NULL

#define LT_LIST_SEPARATOR ";"
#define LT_PACKAGES_OF_PREFIX "Lib/site-packages/"
#define LT_PLACES_IN_PACKAGES "torch/lib/", "nvidia/*/bin/", "nvidia/*/bin/*/"
#define LT_PLACE_IN_CONDA "Library/bin/"
#define LT_TOOLKIT_FOLDER(room) lt_environment("CUDA_PATH", room)
#define LT_PLACES_IN_TOOLKIT "bin/x64/", "bin/"

#define LT_HOME_VARIABLE "LOCALAPPDATA"
#define LT_CACHES_IN_HOME ""
#else
#define LT_DRIVER_FILE "libcuda.so.1"
#define LT_NVRTC_FILE(major) "libnvrtc.so." #major
#define LT_NVRTC_BUILTINS_FILE "libnvrtc-builtins.so.%d.%d"
#define LT_CUBLAS_FILE(major) "libcublas.so." #major
#define LT_CUDNN_FILE "libcudnn.so.9"
#define LT_CUDNN_PARTS NULL

#define LT_LIST_SEPARATOR ":"
#define LT_PACKAGES_OF_PREFIX "lib/python3*/*-packages/"
#define LT_PLACES_IN_PACKAGES "nvidia/*/lib/"
#define LT_PLACE_IN_CONDA "lib/"
#define LT_TOOLKIT_FOLDER(room) "/usr/local/cuda"
#define LT_PLACES_IN_TOOLKIT "lib64/"

#define LT_HOME_VARIABLE "HOME"
#define LT_CACHES_IN_HOME "/.cache"
#endif

#endif

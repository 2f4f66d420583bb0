/* Finds NVIDIA's libraries at run time, so that building lowtide needs none of them. */
#ifndef LT_BACKENDS_CUDA_DEVICE_LIBRARIES_H
#define LT_BACKENDS_CUDA_DEVICE_LIBRARIES_H

#include "backends/cuda/device/places.h"
#include "base/error.h"

typedef struct lt_cuda_library {
    const char *title;          /* What messages call it, such as "cuDNN 9". */
    const char *files[4];       /* Its files' names, the preferred one first, and then NULL. */
    const char *remedy;         /* What a user who lacks it should do. */
    const char *const *symbols; /* The functions that are needed, and then NULL. */
} lt_cuda_library;

/* A library's calls are listed once, in a macro of rows X(result, name, (parameters)). These two macros turn the list
 * into the members of a struct of function pointers, and into the names for lt_cuda_library. */
#define LT_CUDA_MEMBER(result, name, parameters) result(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
#define LT_CUDA_SYMBOL(result, name, parameters) #name,

/* Fills `calls`, a struct with one function pointer for each of the library's symbols, in their order. The folders in
 * LOWTIDE_CUDA_PATH come first, then what the process has loaded, then NVIDIA's wheels, and then the system. */
lt_status lt_cuda_load(const lt_cuda_library *library, void *calls, lt_error *error);

/* Loads a file, if it is there, from the folder of the library that filled `calls`. A library that opens the file by
 * its bare name then finds it, although the system does not search the folder of a wheel. */
void lt_cuda_load_beside(const void *calls, const char *file);

#endif

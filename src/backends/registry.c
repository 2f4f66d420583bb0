#include "backends/registry.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cpu/backend.h"
#include "backends/cuda/backend.h"

/* The backends that need no opening. The first is the default. */
static const lt_backend *const backends[] = {&lt_cpu_backend, NULL};

/* Returns the ordinal if `name` is "cuda" or "cuda:N", and otherwise -1. */
static int cuda_ordinal(const char *name) {
    if (!name || strncmp(name, "cuda", 4) != 0)
        return -1;
    if (name[4] != ':')
        return name[4] ? -1 : 0;
    size_t digits = strspn(name + 5, "0123456789");
    return digits >= 1 && digits <= 4 && !name[5 + digits] ? (int)strtol(name + 5, NULL, 10) : -1;
}

lt_status lt_open_backend(const char *name, lt_device_options options, lt_heap *heap, const lt_backend **backend,
                          lt_error *error) {
    options.ordinal = cuda_ordinal(name);
#ifdef LT_WITH_CUDA
    if (options.ordinal >= 0)
        return lt_cuda_open(&options, heap, backend, error);
    char names[128] = "cuda, cuda:N";
#else
    (void)heap;
    if (options.ordinal >= 0)
        return lt_fail(error, LT_ERROR_USAGE,
                       "this build has no device 'cuda': that is in the library liblowtide_cuda and the command "
                       "lowtide-cuda, which are built for Linux and Windows");
    char names[128] = "";
#endif
    for (const lt_backend *const *next = backends; *next; next++) {
        if (!name || strcmp(name, (*next)->name) == 0) {
            *backend = *next;
            return LT_OK;
        }
        size_t length = strlen(names);
        snprintf(names + length, sizeof names - length, "%s%s", length ? ", " : "", (*next)->name);
    }
    return lt_fail(error, LT_ERROR_USAGE, "there is no device '%.100s'; this build has: %s", name, names);
}

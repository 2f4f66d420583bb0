#include "backends/cuda/device/libraries.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/shared_library.h"

/* `folders` is a list with colons between its entries. */
static void *open_in(const char *folders, const lt_cuda_library *library) {
    for (const char *folder = folders; folder && *folder;) {
        int length = (int)strcspn(folder, ":");
        for (const char *const *file = library->files; *file && length > 0; file++) {
            lt_path path;
            snprintf(path.text, sizeof path.text, "%.*s/%s", length, folder, *file);
            void *handle = lt_library_open(path.text, NULL);
            if (handle)
                return handle;
        }
        folder += length + (folder[length] == ':');
    }
    return NULL;
}

static void *find(const lt_cuda_library *library, lt_error *reason) {
    void *handle = open_in(getenv("LOWTIDE_CUDA_PATH"), library);
    for (const char *const *file = library->files; *file && !handle; file++)
        handle = lt_library_if_loaded(*file);
    for (const char *const *file = library->files; *file && !handle; file++)
        handle = lt_library_open(*file, file == library->files ? reason : NULL);
    return handle ? handle : open_in("/usr/local/cuda/lib64", library);
}

lt_status lt_cuda_load(const lt_cuda_library *library, void *calls, lt_error *error) {
    lt_error reason = {0};
    void *handle = find(library, &reason);
    if (!handle)
        return lt_fail(error, LT_ERROR_SYSTEM, "%s was not found (%.200s); %s", library->title, reason.message,
                       library->remedy);
    for (int i = 0; library->symbols[i]; i++) {
        void *function = lt_library_symbol(handle, library->symbols[i]);
        if (!function)
            return lt_fail(error, LT_ERROR_SYSTEM, "%s is too old, since it lacks %s; %s", library->title,
                           library->symbols[i], library->remedy);
        memcpy((char *)calls + (size_t)i * sizeof function, &function, sizeof function);
    }
    return LT_OK;
}

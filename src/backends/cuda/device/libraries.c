#include "backends/cuda/device/libraries.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "base/shared_library.h"

#define WHEELS "nvidia/*/lib/"
#define WHEELS_OF_PREFIX "lib/python3*/*-packages/" WHEELS

/* `place` is a shell's pattern for folders below `folder`, which may be NULL. */
static void *open_below(const char *folder, const char *place, const lt_cuda_library *library) {
    void *handle = NULL;
    for (const char *const *file = library->files; folder && *folder && *file && !handle; file++) {
        char pattern[256];
        snprintf(pattern, sizeof pattern, "%s%s", place, *file);
        handle = lt_library_open_matching(folder, pattern);
    }
    return handle;
}

/* `folders` is NULL, or a list with colons between its entries. */
static void *open_in_list(const char *folders, const lt_cuda_library *library) {
    void *handle = NULL;
    while (folders && *folders && !handle) {
        int length = (int)strcspn(folders, ":");
        lt_path folder;
        snprintf(folder.text, sizeof folder.text, "%.*s", length, folders);
        handle = open_below(folder.text, "", library);
        folders += length + (folders[length] == ':');
    }
    return handle;
}

/* pip puts lowtide's library in a folder beside NVIDIA's, and its command in the environment's bin. */
static void *open_in_wheels(const lt_cuda_library *library) {
    lt_path own = {""};
    lt_library_folder(library, &own);
    const char *const places[][2] = {{own.text, "../" WHEELS},
                                     {own.text, "../" WHEELS_OF_PREFIX},
                                     {getenv("VIRTUAL_ENV"), WHEELS_OF_PREFIX},
                                     {getenv("CONDA_PREFIX"), WHEELS_OF_PREFIX},
                                     {getenv("CONDA_PREFIX"), "lib/"}};
    void *handle = NULL;
    for (int i = 0; i < LT_COUNT(places) && !handle; i++)
        handle = open_below(places[i][0], places[i][1], library);
    return handle;
}

static void *find(const lt_cuda_library *library, lt_error *reason) {
    void *handle = open_in_list(getenv("LOWTIDE_CUDA_PATH"), library);
    for (const char *const *file = library->files; *file && !handle; file++)
        handle = lt_library_if_loaded(*file);
    handle = handle ? handle : open_in_wheels(library);
    for (const char *const *file = library->files; *file && !handle; file++)
        handle = lt_library_open(*file, file == library->files ? reason : NULL);
    return handle ? handle : open_below("/usr/local/cuda", "lib64/", library);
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

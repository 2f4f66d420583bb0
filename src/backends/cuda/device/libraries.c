#include "backends/cuda/device/libraries.h"

#include <stdio.h>
#include <string.h>

#include "base/environment.h"
#include "base/integers.h"
#include "base/shared_library.h"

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

/* `folders` is NULL, or a list like that of PATH. */
static void *open_in_list(const char *folders, const lt_cuda_library *library) {
    void *handle = NULL;
    while (folders && *folders && !handle) {
        int length = (int)strcspn(folders, LT_LIST_SEPARATOR);
        lt_path folder;
        snprintf(folder.text, sizeof folder.text, "%.*s", length, folders);
        handle = open_below(folder.text, "", library);
        folders += length + (folders[length] != '\0');
    }
    return handle;
}

static void *open_in_packages(const char *folder, const char *packages, const lt_cuda_library *library) {
    static const char *const places[] = {LT_PLACES_IN_PACKAGES};
    void *handle = NULL;
    for (int i = 0; i < LT_COUNT(places) && !handle; i++) {
        char place[128];
        snprintf(place, sizeof place, "%s%s", packages, places[i]);
        handle = open_below(folder, place, library);
    }
    return handle;
}

/* pip puts lowtide's library in a folder beside NVIDIA's, and its command in a folder of the environment's own. */
static void *open_in_wheels(const lt_cuda_library *library) {
    lt_path own = {""}, rooms[2];
    lt_library_folder(library, &own);
    const char *conda = lt_environment("CONDA_PREFIX", &rooms[0]);
    const char *const packages[][2] = {{own.text, "../"},
                                       {own.text, "../" LT_PACKAGES_OF_PREFIX},
                                       {lt_environment("VIRTUAL_ENV", &rooms[1]), LT_PACKAGES_OF_PREFIX},
                                       {conda, LT_PACKAGES_OF_PREFIX}};
    void *handle = NULL;
    for (int i = 0; i < LT_COUNT(packages) && !handle; i++)
        handle = open_in_packages(packages[i][0], packages[i][1], library);
    return handle ? handle : open_below(conda, LT_PLACE_IN_CONDA, library);
}

static void *find(const lt_cuda_library *library, lt_error *reason) {
    static const char *const toolkit[] = {LT_PLACES_IN_TOOLKIT};
    lt_path room;
    void *handle = open_in_list(lt_environment("LOWTIDE_CUDA_PATH", &room), library);
    for (const char *const *file = library->files; *file && !handle; file++)
        handle = lt_library_if_loaded(*file);
    handle = handle ? handle : open_in_wheels(library);
    for (const char *const *file = library->files; *file && !handle; file++)
        handle = lt_library_open(*file, file == library->files ? reason : NULL);
    for (int i = 0; i < LT_COUNT(toolkit) && !handle; i++)
        handle = open_below(LT_TOOLKIT_FOLDER(&room), toolkit[i], library);
    return handle;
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

void lt_cuda_load_beside(const void *calls, const char *file) {
    const void *function;
    lt_path folder;
    memcpy(&function, calls, sizeof function);
    if (lt_library_folder(function, &folder))
        lt_library_open_matching(folder.text, file);
}

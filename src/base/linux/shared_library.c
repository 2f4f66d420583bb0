#define _GNU_SOURCE
#include "base/shared_library.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

void *lt_library_open(const char *path, lt_error *error) {
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        lt_fail(error, LT_ERROR_SYSTEM, "%s", dlerror());
    return library;
}

void *lt_library_if_loaded(const char *name) {
    return dlopen(name, RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
}

void *lt_library_open_matching(const char *folder, const char *pattern) {
    char whole[3 * LT_MAX_PATH], *end = whole;
    for (; *folder && end < whole + 2 * (size_t)LT_MAX_PATH; *end++ = *folder++)
        if (strchr("*?[\\", *folder))
            *end++ = '\\';
    snprintf(end, sizeof whole - (size_t)(end - whole), "/%s", pattern);
    glob_t found;
    if (glob(whole, 0, NULL, &found) != 0)
        return NULL;
    void *library = NULL;
    for (size_t i = found.gl_pathc; i > 0 && !library; i--)
        library = lt_library_open(found.gl_pathv[i - 1], NULL);
    globfree(&found);
    return library;
}

bool lt_library_folder(const void *address, lt_path *folder) {
    Dl_info info;
    struct link_map *object;
    lt_path file;
    if (!dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP) ||
        !lt_real_path(*object->l_name ? object->l_name : "/proc/self/exe", &file))
        return false;
    *folder = lt_folder_of(file.text);
    return true;
}

void *lt_library_symbol(void *library, const char *name) {
    return dlsym(library, name);
}

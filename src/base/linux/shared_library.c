#define _GNU_SOURCE
#include "base/shared_library.h"

#include <dlfcn.h>

void *lt_library_open(const char *path, lt_error *error) {
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        lt_fail(error, LT_ERROR_SYSTEM, "%s", dlerror());
    return library;
}

void *lt_library_if_loaded(const char *name) {
    return dlopen(name, RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
}

void *lt_library_symbol(void *library, const char *name) {
    return dlsym(library, name);
}

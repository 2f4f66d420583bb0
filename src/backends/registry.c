#include "backends/registry.h"

#include <stdio.h>
#include <string.h>

#include "backends/cpu/backend.h"

/* The first is the default. */
static const lt_backend *const backends[] = {&lt_cpu_backend, NULL};

lt_status lt_find_backend(const char *name, const lt_backend **backend, lt_error *error) {
    char names[128] = "";
    for (const lt_backend *const *next = backends; *next; next++) {
        *backend = *next;
        if (!name || strcmp(name, (*next)->name) == 0)
            return LT_OK;
        size_t length = strlen(names);
        snprintf(names + length, sizeof names - length, "%s%s", length ? ", " : "", (*next)->name);
    }
    return lt_fail(error, LT_ERROR_USAGE, "there is no device '%.100s'; this build has: %s", name, names);
}

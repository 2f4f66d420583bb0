/* The helpers of native_file.h that are the same on every system. */
#include "base/native_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

lt_file *lt_file_new(lt_zone *zone, const char *path, lt_file_role role) {
    lt_file *file = LT_NEW(zone, lt_file, 1);
    if (!file || !(file->path = lt_zone_string(zone, path, strlen(path))))
        return NULL;
    file->handle = LT_CLOSED;
    file->role = role;
    return file;
}

void lt_name_staging(lt_file *file, int64_t process, int attempt) {
    snprintf(file->staging + file->folder_size, LT_STAGING_NAME_BYTES, ".lowtide-%" PRId64 "-%d-%" PRIxPTR, process,
             attempt, (uintptr_t)file);
}

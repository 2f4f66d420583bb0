#include "base/options.h"

#include <string.h>

lt_status lt_copy_options(void *copy, size_t size, const void *options, lt_error *error) {
    memset(copy, 0, size);
    if (!options)
        return LT_OK;
    size_t given = *(const size_t *)options;
    if (given < sizeof given || given % sizeof given != 0 || given > 4096)
        return lt_fail(error, LT_ERROR_USAGE, "an options struct must begin with its size, not with %zu", given);
    for (size_t i = size; i < given; i++)
        if (((const char *)options)[i])
            return lt_fail(error, LT_ERROR_USAGE, "an option is set that lowtide " LT_VERSION " does not have");
    memcpy(copy, options, given < size ? given : size);
    return LT_OK;
}

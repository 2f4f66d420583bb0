/* Reads the option structs of lowtide.h, which begin with their size so that they can grow. */
#ifndef LT_BASE_OPTIONS_H
#define LT_BASE_OPTIONS_H

#include "base/error.h"

/* Zeroes the `size` bytes of `copy`, and copies the caller's struct over them. `options` may be NULL, or come from an
 * older or a newer lowtide.h. Fails if it sets a member that this version does not have. */
lt_status lt_copy_options(void *copy, size_t size, const void *options, lt_error *error);

#endif

/* What the decoders share. */
#ifndef CLI_IMAGES_LIBRARIES_READING_H
#define CLI_IMAGES_LIBRARIES_READING_H

#include <errno.h>

#include "lowtide.h"

/* For a library that reports a failed allocation as if the file were damaged. Clear errno before calling it. */
static inline bool ran_out_of_memory(void) {
    return errno == ENOMEM;
}

/* Fails after Ctrl-C. The run checks for that only between steps, and one step may decode a whole file. */
lt_status check_interrupt(lt_error *error);

/* Fails if the file ends first, and after Ctrl-C. */
lt_status read_encoded(const lt_file *file, int64_t offset, void *data, int64_t bytes, lt_error *error);

uint32_t unpack_number(const uint8_t *bytes, int count, bool big_endian);

/* Reads the orientation from the EXIF data between `start` and `end`. Without a valid one, `*orientation` stays as it
 * is. */
lt_status read_orientation(const lt_file *file, int64_t start, int64_t end, int *orientation, lt_error *error);

#endif

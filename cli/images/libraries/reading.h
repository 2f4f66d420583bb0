/* What the decoders share. */
#ifndef CLI_IMAGES_LIBRARIES_READING_H
#define CLI_IMAGES_LIBRARIES_READING_H

#include "../codecs.h"

/* Fails if the file ends first, or after Ctrl-C: no step of the run comes between the reads of a whole file. */
lt_status read_encoded(const lt_file *file, int64_t offset, void *data, int64_t bytes, lt_error *error);

uint32_t unpack_number(const uint8_t *bytes, int count, bool big_endian);

/* From the EXIF data that lies from `start` to `end`. Leaves `*orientation` as it is unless they have a valid one. */
lt_status read_orientation(const lt_file *file, int64_t start, int64_t end, int *orientation, lt_error *error);

#endif

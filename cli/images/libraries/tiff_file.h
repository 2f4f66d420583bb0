/* Connects libtiff to a file of the session, for reading or for writing. */
#ifndef CLI_IMAGES_LIBRARIES_TIFF_FILE_H
#define CLI_IMAGES_LIBRARIES_TIFF_FILE_H

#include <tiffio.h>

#include "lowtide.h"

typedef struct tiff_file {
    const lt_file *file;
    bool writes;
    TIFF *tiff;
    int64_t offset, size;
    int64_t read_bytes;  /* counts all that libtiff reads */
    bool decoding;       /* true while pixels are decoded, when every complaint of libtiff's is a failure */
    lt_error failure;    /* set by the first failure that is certain to be one */
    char complaint[200]; /* libtiff's first in the present call, which it may have worked around */
} tiff_file;

/* `mode` is TIFFOpen's. Close the file whether or not this succeeds. */
lt_status open_tiff_file(tiff_file *self, const lt_file *file, const char *mode, lt_error *error);
void close_tiff_file(tiff_file *self);

/* Put calls to libtiff between these two. libtiff goes on after some failures of memory and of the file, without the
 * tag that it was reading, so its own answer does not suffice. */
void begin_tiff_call(tiff_file *self);
lt_status end_tiff_call(tiff_file *self, bool succeeded, lt_error *error);

lt_status refuse_tiff(const tiff_file *self, const char *cause, lt_error *error);

/* The tag SampleFormat for a type, and the type for that tag and a width. The second returns false if there is none. */
uint16_t tiff_sample_format(lt_dtype dtype);
bool find_tiff_dtype(int bits, int sample_format, lt_dtype *dtype);

#endif

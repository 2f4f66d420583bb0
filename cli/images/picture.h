/* An image file as upright pixels that may be read in any order. */
#ifndef CLI_IMAGES_PICTURE_H
#define CLI_IMAGES_PICTURE_H

#include "codecs.h"

typedef struct picture {
    decoder *decoder;
    int64_t width, height; /* after the EXIF orientation is applied */
    store canvas;          /* the whole upright image if the file is upside down or on its side; else empty */
    uint8_t *row, *band;
    int64_t rows_decoded;
    bool checked; /* the whole file has been decoded once, and any canvas is filled */
} picture;

/* Leaves `decoder` NULL if the file is no image. Close the picture whether or not this succeeds. `labels` is as for
 * open_png. */
lt_status picture_open(picture *self, lt_session *session, const lt_file *file, bool labels, lt_error *error);
void picture_close(picture *self);

/* True if pixels come straight from the decoder, so that going back to an earlier row means decoding the file anew. */
bool picture_is_sequential(const picture *self);

/* Finds `count` pixels of row `y` from column `x` on, in the decoder's format. They last until the next call. */
lt_status picture_pixels(picture *self, int64_t y, int64_t x, int64_t count, const uint8_t **pixels, lt_error *error);

#endif

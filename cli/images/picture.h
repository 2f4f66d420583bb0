/* An image file as upright pixels that may be read in any order. */
#ifndef CLI_IMAGES_PICTURE_H
#define CLI_IMAGES_PICTURE_H

#include "code.h"
#include "codecs.h"

typedef struct picture {
    decoder *decoder;
    int64_t width, height; /* after the EXIF orientation is applied */
    store canvas;          /* the whole upright image if the file is upside down or on its side; else empty */
    uint8_t *row, *band;
    int64_t rows_decoded;
    bool checked;      /* the whole file has been decoded once, and any canvas is filled */
    bool checks_later; /* picture_check_rest is called after the reads, so the file need not be decoded before them */
} picture;

typedef struct picture_kind {
    decoder_opener *open;
    code_range code;
} picture_kind;

/* Sets `*kind` to NULL if the file is of no format that is read. */
lt_status find_picture_kind(const lt_file *file, const picture_kind **kind, lt_error *error);

/* Close the picture whether or not this succeeds. */
lt_status picture_open(picture *self, lt_session *session, const lt_file *file, decoder_opener *open, palette_use use,
                       lt_error *error);
void picture_close(picture *self);

/* The most memory that it takes, apart from the decoder's cache. */
int64_t picture_bytes(const picture *self);

/* True if going back to an earlier row means decoding the file anew. */
bool picture_is_sequential(const picture *self);

/* Finds `count` pixels of row `y` of page `z`, from column `x` on, in the decoder's format. They last until the next
 * call. */
lt_status picture_pixels(picture *self, int64_t z, int64_t y, int64_t x, int64_t count, const uint8_t **pixels,
                         lt_error *error);

/* Decodes the rows below the latest one, to find any damage there. */
lt_status picture_check_rest(picture *self, lt_error *error);

#endif

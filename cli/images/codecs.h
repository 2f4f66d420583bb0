/* What each image format provides. libraries/ has them all, and absent.c stands in where that cannot be built. */
#ifndef CLI_IMAGES_CODECS_H
#define CLI_IMAGES_CODECS_H

#include "store.h"

#define MOST_CHANNELS 4

/* A pixel is grey, grey and alpha, RGB or RGBA: 1 to 4 samples, each of 1 or 2 bytes in the processor's order. */
typedef struct pixel_format {
    int channels, sample_bytes;
} pixel_format;

static inline int64_t pixel_bytes(pixel_format format) {
    return (int64_t)format.channels * format.sample_bytes;
}

/* Gives a file's rows in the order in which they are stored. Until it starts, it holds next to no memory. */
typedef struct decoder decoder;
struct decoder {
    const lt_file *file;
    int64_t width, height;
    pixel_format format;
    bool indexed;    /* each pixel is an index into a palette, and no grey value */
    int orientation; /* as EXIF numbers them, from 1 to 8 */

    int64_t working_bytes; /* the most that it takes from malloc */
    store scans;           /* unless this is empty, starting decodes the whole file into it */

    lt_status (*start)(decoder *self, lt_error *error);               /* also anew, at any row */
    lt_status (*next_row)(decoder *self, void *row, lt_error *error); /* the last also checks the file's end */
    void (*close)(decoder *self);
};

/* Both read the header. Close `*opened` unless it is NULL, whether or not they succeed. With `labels`, a palette that
 * is no scale of greys is left out, and the pixels are its indices. */
lt_status open_png(const lt_file *file, bool labels, decoder **opened, lt_error *error);
lt_status open_jpeg(const lt_file *file, decoder **opened, lt_error *error);

/* How an encoder takes an output, and where it explains a failure. */
typedef struct png_terms {
    bool has_channel_axis; /* so 1 x A x B is one row of A pixels, and not a batch of one grey image */
    int model_rank;        /* of the output before any processing, or -1 */
    lt_error *failure;
} png_terms;

/* Sets an encoder's callbacks. `terms` outlive the runs. */
lt_status use_png_encoder(lt_encoder *encoder, png_terms *terms, lt_error *error);

#endif

/* The interface of the image decoders and the encoder. libraries/ implements it with libpng and libjpeg, and absent.c
 * stands in where those are not installed. */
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
    bool indexed;    /* each pixel is an index into a palette, rather than a grey value */
    int orientation; /* The EXIF orientation, from 1 to 8. */

    int64_t working_bytes; /* the most that it takes from malloc */
    store scans;           /* a progressive JPEG's coefficients, which `start` decodes whole; else empty */

    lt_status (*start)(decoder *self, lt_error *error);               /* goes to the first row; may be called again */
    lt_status (*next_row)(decoder *self, void *row, lt_error *error); /* checks the file's end after the last row */
    void (*close)(decoder *self);
};

/* Both read only the header. Close `*opened` unless it is NULL, whether or not they succeed. With `labels`, the pixels
 * of a PNG with a palette are its indices, unless the palette is a scale of greys. */
lt_status open_png(const lt_file *file, bool labels, decoder **opened, lt_error *error);
lt_status open_jpeg(const lt_file *file, decoder **opened, lt_error *error);

/* How the PNG encoder interprets one output, and where it explains a failure. */
typedef struct png_settings {
    bool has_channel_axis; /* if true, 1 x A x B is one row of A pixels, not a batch of one grey image */
    int model_rank;        /* The rank of the output before any processing, or -1. */
    lt_error *failure;
} png_settings;

/* Sets an encoder's callbacks. `settings` must outlive the runs. */
lt_status use_png_encoder(lt_encoder *encoder, png_settings *settings, lt_error *error);

#endif

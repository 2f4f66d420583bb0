/* The interface of the decoders and the encoders. libraries/ implements it with the formats' own libraries, and
 * absent.c stands in for those that are not installed. */
#ifndef CLI_IMAGES_CODECS_H
#define CLI_IMAGES_CODECS_H

#include "store.h"

#define MOST_CHANNELS 4

/* A pixel is grey, grey and alpha, RGB or RGBA; or any number of bands. Samples are in the processor's byte order. */
typedef struct pixel_format {
    int channels;
    lt_dtype dtype;
    bool bands; /* the channels are measurements, none of which is a colour or an alpha */
} pixel_format;

static inline int64_t pixel_bytes(pixel_format format) {
    return (int64_t)format.channels * (int64_t)lt_dtype_size(format.dtype);
}

/* What a model's input can make of an image with a palette. */
typedef enum palette_use {
    PALETTE_FOR_COLOURS, /* it has several values for each pixel */
    PALETTE_FOR_GREYS,   /* it has one float for each pixel */
    PALETTE_FOR_LABELS   /* it has one whole number for each pixel */
} palette_use;

/* What the samples of a decoded image stand for. */
typedef enum sample_meaning { SAMPLES_ARE_VALUES, SAMPLES_ARE_INDICES, SAMPLES_ARE_LABELS } sample_meaning;

/* Gives a file's pixels as they are stored. Until it starts, it holds next to no memory. */
typedef struct decoder decoder;
struct decoder {
    const lt_file *file;
    int64_t width, height, depth; /* The depth is 1 unless the file is a stack. */
    pixel_format format;
    sample_meaning meaning;
    int orientation; /* The EXIF orientation, from 1 to 8. */
    bool sequential; /* it is cheap to go on, and costly to go back or to read part of each row */

    int64_t working_bytes; /* the most that it takes from malloc, apart from the next two */
    store scans;           /* a progressive JPEG's coefficients, which `start` decodes whole; else empty */
    cache_size cache;
    int64_t whole_bytes; /* the part of `working_bytes` that a format which cannot be read in parts needs */

    lt_status (*start)(decoder *self, lt_error *error); /* goes to the first row; may be called again */

    /* Exactly one of these two is set. The second reads `count`
     * pixels from anywhere. */
    lt_status (*next_row)(decoder *self, void *row, lt_error *error);
    lt_status (*read)(decoder *self, int64_t z, int64_t y, int64_t x, int64_t count, void *pixels, lt_error *error);

    void (*close)(decoder *self);
};

/* These read only the header. Close `*opened` unless it is NULL, whether or not they succeed. */
typedef lt_status decoder_opener(const lt_file *file, palette_use use, decoder **opened, lt_error *error);
decoder_opener open_png, open_jpeg, open_tiff, open_webp;

/* How an encoder interprets one output, and where it explains a failure. */
typedef struct encoder_settings {
    bool has_channel_axis; /* if true, 1 x A x B is one row of A pixels, not a batch of one grey image */
    int model_rank;        /* The rank of the output before any processing, or -1. */
    lt_error *failure;
} encoder_settings;

/* These set an encoder's extension and callbacks. `settings` must outlive the runs. */
typedef lt_status encoder_chooser(lt_encoder *encoder, encoder_settings *settings, lt_error *error);
encoder_chooser use_png_encoder, use_tiff_encoder;

/* One file of a zip archive. */
typedef struct zip_member {
    const lt_file *file;
    int64_t offset, stored_bytes; /* where it lies in the archive */
    int64_t bytes;
    uint32_t checksum;
    bool deflated;
} zip_member;

/* Reads a member of a zip archive in any order. Until it starts, it holds next to no memory. */
typedef struct unpacker unpacker;
struct unpacker {
    zip_member member;
    int64_t working_bytes;
    cache_size cache;
    const lt_file *spill; /* NULL, or a file to unpack the member into */

    /* Checks the whole member. Before that, only the member's beginning may be read. */
    lt_status (*start)(unpacker *self, lt_error *error);
    lt_status (*read)(unpacker *self, int64_t offset, void *data, int64_t bytes, lt_error *error);
    void (*close)(unpacker *self);
};

lt_status open_unpacker(const zip_member *member, const lt_file *spill, unpacker **opened, lt_error *error);

#endif

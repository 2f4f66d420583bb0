/* What the tags of one page of a TIFF file say, and how its stored samples become pixels. */
#ifndef CLI_IMAGES_LIBRARIES_TIFF_PAGE_H
#define CLI_IMAGES_LIBRARIES_TIFF_PAGE_H

#include "../palette.h"
#include "tiff_file.h"

/* Pages belong to one stack if all of this agrees. */
typedef struct tiff_page {
    uint32_t width, height;
    uint32_t block_width, block_height; /* of a tile or a strip */
    uint16_t samples, bits, sample_format, photometric, compression, fill_order, orientation;
    uint16_t planes; /* 1, or `samples` if each has blocks of its own */
    uint16_t tiled;  /* This and the next are flags. They have 16 bits so that the struct has no padding to compare. */
    uint16_t has_alpha;
} tiff_page;

/* Describes the current page. */
tiff_page read_tiff_page(TIFF *tiff);

/* How the samples of a page become pixels. */
typedef struct tiff_colours {
    lt_dtype dtype; /* of a sample, once it is unpacked */
    pixel_format format;
    sample_meaning meaning;
    colour palette[PALETTE_SIZE];
} tiff_colours;

/* Refuses a page that cannot be read. */
lt_status interpret_tiff_page(const tiff_file *file, const tiff_page *page, palette_use use, tiff_colours *colours,
                              lt_error *error);

/* Puts a stored row of one plane among the samples of `count` pixels. */
void unpack_tiff_row(const tiff_page *page, const uint8_t *stored, int plane, int64_t count, uint8_t *samples);

/* Turns samples into pixels in place, where there is room for the larger of the two. */
void finish_tiff_pixels(const tiff_page *page, const tiff_colours *colours, int64_t count, uint8_t *pixels);

#endif

/* Gives any run of pixels from an image that is decoded a tile at a time. A strip is a tile as wide as the image. */
#ifndef CLI_IMAGES_TILE_CACHE_H
#define CLI_IMAGES_TILE_CACHE_H

#include "codecs.h"

/* Finds the pixels of the tile that begins at (z, y, x). They last until the next call. */
typedef lt_status (*tile_decoder)(decoder *image, int64_t z, int64_t y, int64_t x, const uint8_t **pixels,
                                  lt_error *error);

/* Start one with its first four members. */
typedef struct tile_cache {
    decoder *image;
    int64_t tile_width, tile_height;
    tile_decoder decode;

    uint8_t *memory;
    int64_t span; /* the most tiles that one run of pixels has touched */
    int64_t slab_rows, slots;
} tile_cache;

/* Sets the image's `cache`. */
void measure_tile_cache(const tile_cache *self);

/* Takes the memory that has been granted, and forgets any pixels. */
lt_status start_tile_cache(tile_cache *self, lt_error *error);
void close_tile_cache(tile_cache *self);

lt_status read_tiles(tile_cache *self, int64_t z, int64_t y, int64_t x, int64_t count, uint8_t *pixels,
                     lt_error *error);

#endif

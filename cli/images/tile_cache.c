/* A run reads a row at a time, across all the tiles of its strip. If the cache could not hold those, every row would
 * decode them all again. So it holds slabs, which are as many rows of a tile as leave room for two rows of slabs. With
 * half the memory, each tile is then decoded twice, and not once for each of its rows. */
#include "tile_cache.h"

#include <stdlib.h>
#include <string.h>

#include "../text.h"

#define WAYS 2 /* A skip connection reads some rows behind the first layer. */
#define PLAIN_BYTES (4 << 20)
#define MOST_BYTES (256 << 20)
#define MOST_DECODINGS 16
#define EMPTY (-1)

static int64_t row_bytes(const tile_cache *self) {
    return self->tile_width * pixel_bytes(self->image->format);
}

/* A slot holds the number of its slab, and then the pixels. */
static int64_t slot_bytes(const tile_cache *self, int64_t rows) {
    return (int64_t)sizeof(int64_t) * (1 + divide_up(rows * row_bytes(self), sizeof(int64_t)));
}

void measure_tile_cache(const tile_cache *self) {
    decoder *image = self->image;
    int64_t across = divide_up(image->width, self->tile_width), down = divide_up(image->height, self->tile_height);
    int64_t tiles = WAYS * (image->sequential ? across : larger(across, down));
    double whole = (double)tiles * (double)slot_bytes(self, self->tile_height);
    int64_t wanted = whole < MOST_BYTES ? (int64_t)whole : MOST_BYTES;
    int64_t least = WAYS * across * slot_bytes(self, divide_up(self->tile_height, MOST_DECODINGS));
    image->cache.granted = larger(least, smaller(wanted, PLAIN_BYTES));
    image->cache.wanted = larger(wanted, image->cache.granted);
}

lt_status start_tile_cache(tile_cache *self, lt_error *error) {
    self->span = 0;
    if (!self->memory && !(self->memory = malloc((size_t)self->image->cache.granted)))
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    return LT_OK;
}

void close_tile_cache(tile_cache *self) {
    free(self->memory);
}

static int64_t *slot_at(const tile_cache *self, int64_t index) {
    return (int64_t *)(self->memory + index * slot_bytes(self, self->slab_rows));
}

static void lay_out(tile_cache *self, int64_t span) {
    int64_t bytes = self->image->cache.granted, parts = 1;
    while (WAYS * span * slot_bytes(self, divide_up(self->tile_height, parts)) > bytes)
        parts++;
    self->span = span;
    self->slab_rows = divide_up(self->tile_height, parts);
    self->slots = bytes / slot_bytes(self, self->slab_rows);
    for (int64_t i = 0; i < self->slots; i++)
        *slot_at(self, i) = EMPTY;
}

/* Neighbouring slabs take neighbouring slots, so none evicts another that is about to be read. */
static lt_status find_row(tile_cache *self, int64_t z, int64_t y, int64_t column, const uint8_t **row,
                          lt_error *error) {
    const decoder *image = self->image;
    int64_t inner = y % self->tile_height, first = inner - inner % self->slab_rows;
    int64_t tile_row = z * divide_up(image->height, self->tile_height) + y / self->tile_height;
    int64_t slab_row = tile_row * divide_up(self->tile_height, self->slab_rows) + inner / self->slab_rows;
    int64_t number = slab_row * divide_up(image->width, self->tile_width) + column;
    int64_t *slot = slot_at(self, (slab_row * self->span + column % self->span) % self->slots);
    *row = (const uint8_t *)(slot + 1) + (inner - first) * row_bytes(self);
    if (*slot == number)
        return LT_OK;
    const uint8_t *tile;
    TRY(self->decode(self->image, z, y - inner, column * self->tile_width, &tile, error));
    int64_t rows = smaller(self->slab_rows, self->tile_height - first);
    memcpy(slot + 1, tile + first * row_bytes(self), (size_t)(rows * row_bytes(self)));
    *slot = number;
    return LT_OK;
}

lt_status read_tiles(tile_cache *self, int64_t z, int64_t y, int64_t x, int64_t count, uint8_t *pixels,
                     lt_error *error) {
    int64_t size = pixel_bytes(self->image->format), end = x + count;
    int64_t span = divide_up(end, self->tile_width) - x / self->tile_width;
    if (span > self->span)
        lay_out(self, span);
    for (int64_t length; x < end; x += length, pixels += length * size) {
        const uint8_t *row;
        TRY(find_row(self, z, y, x / self->tile_width, &row, error));
        length = smaller(end - x, self->tile_width - x % self->tile_width);
        memcpy(pixels, row + x % self->tile_width * size, (size_t)(length * size));
    }
    return LT_OK;
}

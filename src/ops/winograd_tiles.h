/* Moves the tiles of a region into the transformed domain, and back. Tiles are numbered in row-major order. */
#ifndef LT_OPS_WINOGRAD_TILES_H
#define LT_OPS_WINOGRAD_TILES_H

#include "ops/winograd.h"

/* The scratch that a thread needs to transform inputs: some pixels of each row of a tile, after the first pass. */
#define LT_TILE_LINE_FLOATS 912
#define LT_TILE_LINES_FLOATS (LT_MAX_POINTS * LT_TILE_LINE_FLOATS)

typedef struct lt_tiles {
    const lt_winograd *winograd;
    lt_tiling y, x;
    int64_t count;

    /* Only for moving data. */
    const lt_call *call;
    const lt_winograd_kernels *kernels;
    int64_t lanes;
    lt_region need;
} lt_tiles;

/* Some tiles in the transformed domain. Strides count floats. */
typedef struct lt_tile_buffer {
    float *data;
    int64_t first, count;
    int64_t tile_stride, point_stride;
} lt_tile_buffer;

void lt_tiles_count(lt_tiles *tiles, const lt_winograd *winograd, const lt_shape *extent);
void lt_tiles_open(lt_tiles *tiles, const lt_winograd *winograd, const lt_call *call);

/* Says for each tile whether the region holds its last row and its last column of outputs. */
enum { LT_LAST_ROW = 1, LT_LAST_COLUMN = 2, LT_WHOLE_TILE = LT_LAST_ROW | LT_LAST_COLUMN };
void lt_tiles_find_lasts(const lt_tiles *tiles, const lt_tile_buffer *buffer, unsigned char *lasts);

/* Writes winograd->depth floats for each tile and point, and may spoil the rest of the last vector of channels. */
void lt_tiles_load(const lt_tiles *tiles, const lt_tile_buffer *buffer, float *lines);

/* Writes `columns` output channels from `column` on, and spoils the buffer. A tile's points follow each other there,
 * and each holds whole vectors. */
void lt_tiles_store(const lt_tiles *tiles, const lt_tile_buffer *buffer, int64_t column, int64_t columns);

#endif

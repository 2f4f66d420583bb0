/* Moves the tiles of a region into the transformed domain, and back. Tiles are numbered in row-major order,
 * but where they share planes, the planes come after the rows of tiles. */
#ifndef LT_BACKENDS_CPU_CONV_WINOGRAD_TILES_H
#define LT_BACKENDS_CPU_CONV_WINOGRAD_TILES_H

#include "backends/cpu/conv/winograd/transform.h"
#include "backends/cpu/product/operands.h"
#include "backends/cpu/product/tiling.h"

/* The scratch that a thread needs to transform inputs: some pixels of each row of a tile, after the first pass. */
#define LT_TILE_LINE_FLOATS 912
#define LT_TILE_LINES_FLOATS (LT_MAX_POINTS * LT_TILE_LINE_FLOATS)

typedef struct lt_tiles {
    const lt_winograd *winograd;
    lt_axis_tiling y, x;
    int64_t count;
    int64_t planes; /* the region's, where neighbouring ones share their transformed input; else 1 */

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
    float *peaks; /* LT_PANEL floats, of which loading raises one to the largest magnitude that it reads */
} lt_tile_buffer;

/* Tiles that are neighbours in one phase of one line. */
typedef struct lt_tile_run {
    int64_t index[LT_MAX_RANK]; /* of the first output */
    int64_t count;
} lt_tile_run;

/* The longest run from `tile` on that stops before the tile `end`. */
lt_tile_run lt_tile_run_from(const lt_tiles *tiles, int64_t tile, int64_t end);

/* The taps that no transform covers, along each axis. */
lt_region lt_all_summed_taps(const lt_winograd *winograd);

/* The input lines of a run's tiles for one of those taps; NULL for lines that the region does not need, which lie in
 * the padding or only serve outputs that hang over. */
void lt_tile_lines(const lt_tiles *tiles, const lt_tile_run *run, const int64_t *tap, const char **lines);

/* In a volume, a tile's depth falls into one segment for each plane that its filter spans, and the next plane's tile
 * has all but one of them too. */
#define LT_MOST_SEGMENTS 5
int64_t lt_tile_segments(const lt_winograd *winograd);

/* How many of the summed taps share vectors in the pass along x, since each has too few channels to fill them. */
int64_t lt_joined_taps(const lt_winograd *winograd, int64_t lanes);

void lt_tiles_count(lt_tiles *tiles, const lt_winograd *winograd, const lt_shape *extent);
void lt_tiles_open(lt_tiles *tiles, const lt_winograd *winograd, const lt_call *call);

/* Says for each tile whether the region holds its last row and its last column of outputs. */
enum { LT_LAST_ROW = 1, LT_LAST_COLUMN = 2, LT_WHOLE_TILE = LT_LAST_ROW | LT_LAST_COLUMN };
void lt_tiles_find_lasts(const lt_tiles *tiles, const lt_tile_buffer *buffer, unsigned char *lasts);

/* Writes winograd->depth floats for each tile and point, and may spoil the rest of the last vector of channels. */
void lt_tiles_load(const lt_tiles *tiles, const lt_tile_buffer *buffer, float *lines);

/* Has neighbouring planes close together, for lt_tiles_load_shared. */
void lt_tiles_share_planes(lt_tiles *tiles, const lt_shape *extent);

/* Likewise, but writes only the distinct segments, `tile_stride` apart, and fills [segments][table_stride] pointers. */
void lt_tiles_load_shared(const lt_tiles *tiles, const lt_tile_buffer *buffer, float *lines, const float **table,
                          int64_t table_stride);

/* Writes `columns` output channels from `column` on, and spoils the buffer. A tile's points follow each other there,
 * and each holds whole vectors, as `scales` does for the channels, unless it is NULL. */
void lt_tiles_store(const lt_tiles *tiles, const lt_tile_buffer *buffer, int64_t column, int64_t columns,
                    const float *scales);

#endif

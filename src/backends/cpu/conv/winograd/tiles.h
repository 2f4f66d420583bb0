/* Moves the tiles of a region into the transformed domain, and back. Tiles are numbered in row-major order. The
 * exception is a volume whose planes share their transformed input: there the order is [rows of tiles][planes][tiles of
 * a row]. */
#ifndef LT_BACKENDS_CPU_CONV_WINOGRAD_TILES_H
#define LT_BACKENDS_CPU_CONV_WINOGRAD_TILES_H

#include "backends/cpu/conv/winograd/transform.h"
#include "backends/cpu/product/operands.h"
#include "backends/cpu/product/tiling.h"

/* The scratch that a thread needs to transform inputs. It holds a piece of each of a tile's lines, between the two
 * passes. */
#define LT_TILE_LINE_FLOATS 912
#define LT_TILE_LINES_FLOATS (LT_MAX_PLANAR_POINTS * LT_TILE_LINE_FLOATS)

typedef struct lt_tiles {
    const lt_winograd *winograd;
    lt_axis_tiling z, y, x; /* `z` is set only if the tiles have several planes. */
    int64_t count;

    /* The number of planes in the region, if neighbouring planes share their transformed input. Otherwise 1. */
    int64_t planes;

    /* lt_tiles_open sets the remaining members. Cost models do without them. */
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
    float *peaks; /* LT_PANEL floats. After loading, the largest of them is the largest magnitude that was read. */
} lt_tile_buffer;

/* A run of consecutive tiles in one line, all in the same phase of the dilation. */
typedef struct lt_tile_run {
    int64_t index[LT_MAX_RANK]; /* The index of the run's first output. */
    int64_t count;
} lt_tile_run;

/* The longest run from `tile` on that stops before the tile `end`. */
lt_tile_run lt_tile_run_from(const lt_tiles *tiles, int64_t tile, int64_t end);

/* How many of a run's planes of outputs lie in the region. They are a dilation apart. */
static inline int64_t lt_planes_in_region(const lt_tiles *tiles, const lt_tile_run *run) {
    return 1 + (tiles->winograd->z.points > 1 && run->index[1] + tiles->z.dilation < tiles->call->region.hi[1]);
}

/* The box of the summed taps, which are those that no transform along y or x covers. */
lt_region lt_all_summed_taps(const lt_winograd *winograd);

/* Sets the addresses of a run's input lines, for one summed tap. A line is NULL if the region does not need it, because
 * it is padding or serves only outputs beyond the region's edge. */
void lt_tile_lines(const lt_tiles *tiles, const lt_tile_run *run, const int64_t *tap, const char **lines);

/* In a volume, a tile's depth has one segment for each input plane that the filter spans. The same tile of the next
 * output plane shares all but one of those segments. Likewise, a long one-dimensional filter has a segment for each
 * piece, and the next tile of the run shares all but one. */
#define LT_MOST_SEGMENTS 5
int64_t lt_tile_segments(const lt_winograd *winograd);

/* The number of summed taps that share vectors in the pass along x. It is above 1 where one tap has too few channels to
 * fill a vector. */
int64_t lt_joined_taps(const lt_winograd *winograd, int64_t lanes);

/* lt_tiles_count only counts the tiles of an extent. lt_tiles_open also prepares to load and store them. */
void lt_tiles_count(lt_tiles *tiles, const lt_winograd *winograd, const lt_shape *extent);
void lt_tiles_open(lt_tiles *tiles, const lt_winograd *winograd, const lt_call *call);

/* Sets a mask for each tile, which says whether the region contains the tile's last row and its last column of
 * outputs. */
enum { LT_LAST_ROW = 1, LT_LAST_COLUMN = 2, LT_WHOLE_TILE = LT_LAST_ROW | LT_LAST_COLUMN };
void lt_tiles_find_edges(const lt_tiles *tiles, const lt_tile_buffer *buffer, unsigned char *edges);

/* Transforms the buffer's tiles. It writes winograd->depth floats for each tile and point, and may overwrite the rest
 * of the last vector of channels. */
void lt_tiles_load(const lt_tiles *tiles, const lt_tile_buffer *buffer, float *lines);

/* Renumbers the tiles so that those of neighbouring planes fall into one buffer. Call it before
 * lt_tiles_load_shared. */
void lt_tiles_share_planes(lt_tiles *tiles, const lt_shape *extent);

/* Transforms the buffer's tiles as lt_tiles_load does, but writes each distinct segment only once, `tile_stride` apart.
 * Fills `table`, which is [segments][table_stride], with the address of each tile's segments. */
void lt_tiles_load_shared(const lt_tiles *tiles, const lt_tile_buffer *buffer, float *lines, const float **table,
                          int64_t table_stride);

/* Transforms the buffer's sums back, applies the epilogue, and writes `columns` output channels from `column` on. It
 * overwrites the buffer. A tile's points are consecutive there, and each is padded to whole vectors. `scales` is NULL,
 * or has a factor for each channel and the same padding. */
void lt_tiles_store(const lt_tiles *tiles, const lt_tile_buffer *buffer, int64_t column, int64_t columns,
                    const float *scales);

#endif

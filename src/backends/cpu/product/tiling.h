/* Ways to cut a product's output into tiles, and into work items for the threads. */
#ifndef LT_BACKENDS_CPU_PRODUCT_TILING_H
#define LT_BACKENDS_CPU_PRODUCT_TILING_H

#include "backends/cpu/kernels/convert.h"
#include "ops/product/product.h"

/* The size of each part, rounded up to a multiple of `unit`, when `total` is cut into `parts`. */
static inline int64_t lt_part_size(int64_t total, int64_t parts, int64_t unit) {
    return lt_round_up(lt_ceil_div(total, parts), unit);
}

/* Rounds floats up to an odd number of cache lines, so that rows with this stride spread over all sets of a cache. */
static inline int64_t lt_odd_cache_lines(int64_t floats) {
    return (lt_ceil_div(floats, LT_PANEL) | 1) * LT_PANEL;
}

/* ---- Work items ---- */

/* Whether the threads should divide the rows among them, and not the columns. A thread that keeps the same rows from
 * one product to the next finds them in its own cache, but it needs enough rows to pay for fetching all the weights. */
#define LT_THREAD_ROWS 48
static inline bool lt_shares_rows(int64_t rows, int64_t threads) {
    return rows >= LT_THREAD_ROWS * threads;
}

/* A region as a batch of matrices, each cut into blocks. One block is one work item. */
typedef struct lt_item_grid {
    int64_t batches, rows, columns;
    int64_t block_rows, block_columns; /* The size of a block. */
    int64_t row_blocks, column_blocks; /* The number of blocks along each side. */
} lt_item_grid;

/* Sets the batches, rows and columns. The caller chooses the blocks. */
static inline lt_item_grid lt_item_grid_of(const lt_product *product, const lt_shape *extent) {
    lt_item_grid grid = {.batches = 1, .rows = 1, .columns = extent->dims[product->axes]};
    for (int axis = 0; axis < product->axes; axis++)
        *(axis < product->batch_axes ? &grid.batches : &grid.rows) *= extent->dims[axis];
    return grid;
}

static inline int64_t lt_item_count(const lt_item_grid *grid) {
    return grid->batches * grid->row_blocks * grid->column_blocks;
}

/* ---- Tiles along a dilated axis ---- */

/* A tile has `outputs` indices that lie `dilation` apart, so that within a tile the filter is not dilated. A phase is
 * the set of indices with one remainder modulo the dilation. If the dilation does not divide the extent, the first
 * phases are longer by one index. */
typedef struct lt_axis_tiling {
    int64_t outputs, dilation;
    int64_t long_phases;
    int64_t long_tiles, short_tiles; /* The number of tiles in a long phase, and in a short one. */
    int64_t count;
    int64_t partial; /* The number of tiles that hang over the end of their phase. */
} lt_axis_tiling;

lt_axis_tiling lt_tile_extent(int64_t extent, int64_t outputs, int64_t dilation);

/* Returns a tile's first index in the extent. Sets `left` to the number of tiles from this one to its phase's end. */
int64_t lt_tile_start(const lt_axis_tiling *tiling, int64_t tile, int64_t *left);

#endif

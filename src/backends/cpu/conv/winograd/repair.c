#include "backends/cpu/conv/winograd/repair.h"

#include "backends/cpu/product/direct_block.h"

/* The filters are restored for each block, so a block has as many rows as the scratch allows, and few columns. */
#define MOST_ROWS 96
#define COLUMNS (2 * LT_PANEL)

static lt_direct_capacity capacity_within(const lt_depth_blocking *depth, int64_t floats) {
    lt_direct_capacity capacity = {MOST_ROWS, COLUMNS};
    while (capacity.rows > LT_TILE_ROWS && lt_direct_scratch_bytes(depth, capacity) > floats * (int64_t)sizeof(float))
        capacity.rows -= LT_TILE_ROWS;
    return capacity;
}

static void sum_rows(const lt_repair *repair, const lt_direct *direct, const lt_row_index *indices, int64_t count) {
    for (int64_t done = 0; done < count; done += direct->capacity.rows) {
        lt_direct_block block = {indices + done, .scattered = true,
                                 .rows = lt_min(direct->capacity.rows, count - done)};
        for (block.end_column = repair->first_column; block.end_column < repair->end_column;) {
            block.first_column = block.end_column;
            block.end_column = lt_min(block.first_column + COLUMNS, repair->end_column);
            lt_direct_block_run(direct, &block, repair->scratch);
        }
    }
}

/* Writes the outputs whose sums are zero if `zero` is true, and otherwise those that need direct sums. */
static void repair_kind(const lt_repair *repair, bool zero) {
    const lt_tiles *tiles = repair->tiles;
    lt_depth_blocking depth = zero ? lt_block_no_depth() : lt_block_restored_depth(tiles->winograd);
    lt_direct direct;
    lt_direct_open(&direct, tiles->winograd->product, tiles->call, &depth,
                   capacity_within(&depth, repair->scratch_floats));
    lt_row_index indices[MOST_ROWS];
    int64_t count = 0;
    for (const lt_spoiled_tile *each = repair->spoiled; each < repair->spoiled + repair->count; each++) {
        uint64_t mask = zero ? each->zero : each->direct;
        if (count + __builtin_popcountll(mask) > MOST_ROWS) {
            sum_rows(repair, &direct, indices, count);
            count = 0;
        }
        count += lt_list_tile_outputs(tiles, each->tile, mask, indices + count);
    }
    sum_rows(repair, &direct, indices, count);
}

void lt_repair_outputs(const lt_repair *repair) {
    repair_kind(repair, true);
    repair_kind(repair, false);
}

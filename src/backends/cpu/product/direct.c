#include "backends/cpu/product/direct.h"

#include "backends/cpu/parallel.h"
#include "backends/cpu/product/direct_block.h"
#include "backends/cpu/product/panels.h"

/* A work item is a block of rows by a block of columns. direct_block.c computes one item. */
#define BLOCK_ROWS 96
#define SHALLOW_BLOCK_FLOATS 6144 /* With short sums a block has more rows, to amortise its setup. */
#define BLOCK_COLUMNS 256
#define ITEMS_PER_THREAD 8
#define WIDE_COLUMNS 64 /* Blocks are cut to fewer columns than this only as a last resort. */

/* The time spent outside the kernels. */
#define POINTER_SECONDS 0.7e-9
#define ITEM_SECONDS 0.2e-6
#define UNHIDDEN_WAIT 0.4 /* Prefetching hides the rest. */

typedef struct job {
    lt_direct direct;
    lt_item_grid items;
    bool by_rows; /* True if consecutive items share their rows. Otherwise they share their columns. */
    int64_t thread_bytes;
} job;

static int64_t most_block_rows(const lt_depth_blocking *depth) {
    int64_t rows =
        SHALLOW_BLOCK_FLOATS / lt_max(1, depth->chunk_segments * depth->chunk_length) / LT_TILE_ROWS * LT_TILE_ROWS;
    return lt_clamp(rows, depth->joined_taps > 1 ? BLOCK_ROWS / 4 : BLOCK_ROWS, 3 * BLOCK_ROWS);
}

/* Cutting columns makes threads share inputs, and cutting rows makes them share weights. */
static void cut_items(lt_item_grid *cut, int64_t most_rows, int64_t threads) {
    int64_t wanted = threads > 1 ? lt_ceil_div(threads * ITEMS_PER_THREAD, cut->batches) : 1;
    int64_t row_blocks = lt_ceil_div(cut->rows, most_rows), column_blocks = lt_ceil_div(cut->columns, BLOCK_COLUMNS);
    bool by_rows = lt_shares_rows(cut->rows, threads);
    if (by_rows && cut->batches == 1)
        row_blocks = lt_round_up(row_blocks, threads);
    if (row_blocks * column_blocks < wanted) {
        int64_t wide = lt_max(1, cut->columns / WIDE_COLUMNS), tall = lt_ceil_div(cut->rows, 4 * LT_TILE_ROWS);
        column_blocks = lt_min(lt_ceil_div(wanted, row_blocks), wide);
        row_blocks = lt_clamp(lt_ceil_div(wanted, column_blocks), row_blocks, tall);
        if (2 * row_blocks * column_blocks < wanted)
            column_blocks = lt_ceil_div(wanted, 2 * row_blocks);
    }
    cut->block_columns = lt_part_size(cut->columns, column_blocks, LT_PANEL);
    cut->column_blocks = lt_ceil_div(cut->columns, cut->block_columns);
    if (row_blocks > 1 && (by_rows ? 1 : cut->column_blocks) * cut->batches % threads != 0)
        row_blocks = lt_round_up(row_blocks, threads);
    cut->block_rows = lt_part_size(cut->rows, row_blocks, LT_TILE_ROWS);
    cut->row_blocks = lt_ceil_div(cut->rows, cut->block_rows);
}

static lt_direct_capacity capacity_for(const lt_depth_blocking *depth, const lt_item_grid *items) {
    return (lt_direct_capacity){lt_min(items->rows, most_block_rows(depth)), lt_min(items->columns, BLOCK_COLUMNS)};
}

/* The kernels' time for one row and one group. The setup and the epilogue are counted in simple vector instructions. */
static double row_seconds(const lt_depth_blocking *depth, int64_t columns, const lt_core_speed *speed) {
    double segments = (double)depth->segments, terms = segments * (double)depth->length / (depth->pairs ? 2 : 1);
    if (depth->narrow) {
        double padded = segments * (double)lt_round_up(depth->length, speed->lanes);
        return (double)columns * (1.4 * padded * speed->multiply_add + (8 * segments + 120) * speed->vector);
    }
    /* A tile of one vector has too few sums to keep the multipliers busy. */
    double padded = columns <= speed->lanes ? 1.4 * (double)speed->lanes : (double)lt_round_up(columns, speed->lanes);
    return padded * (terms * speed->multiply_add + (1.5 * segments + 6 + terms / 64) * speed->vector);
}

/* The time of the whole call on one thread. */
static double work_seconds(const lt_product *product, const lt_depth_blocking *depth, const lt_item_grid *items,
                           const lt_machine *machine) {
    lt_core_speed speed = lt_core_speed_of(machine->hardware.isa);
    int64_t columns = lt_min(items->columns, product->outputs);
    double rows = (double)(items->batches * lt_tiled_rows(items->rows)),
           groups = (double)items->columns / (double)columns;
    double weights = (double)items->batches * groups * (double)lt_round_up(columns, LT_PANEL) *
                     (double)(depth->segments * depth->length);
    double pointers = rows * (double)((depth->segments + 2) * lt_ceil_div(items->columns, BLOCK_COLUMNS));
    double touched =
        rows * (groups * (double)product->inputs + (double)items->columns * (product->epilogue->residual ? 2 : 1));
    double widened = depth->widens_weights ? weights * (double)lt_ceil_div(items->rows, most_block_rows(depth)) : 0;
    if (depth->widens_sources)
        widened += rows * groups * (double)(depth->segments * lt_round_up(depth->length, speed.lanes)) *
                   (double)lt_ceil_div(columns, BLOCK_COLUMNS);
    double multiplying = rows * groups * row_seconds(depth, columns, &speed) + lt_widening_seconds(widened, &speed);
    return pointers * POINTER_SECONDS + UNHIDDEN_WAIT * lt_waiting_seconds(touched) +
           lt_seconds_with_fetching(machine, multiplying, weights * lt_dtype_bytes(product->weight_type));
}

void lt_direct_cost(const lt_product *product, const lt_machine *machine, const lt_shape *extent, lt_cost *cost) {
    lt_depth_blocking depth = lt_block_depth(product, &machine->hardware);
    lt_item_grid items = lt_item_grid_of(product, extent);
    double seconds = work_seconds(product, &depth, &items, machine);
    cut_items(&items, most_block_rows(&depth), lt_call_threads(machine, seconds));
    cost->seconds =
        lt_items_seconds(machine, seconds + (double)lt_item_count(&items) * ITEM_SECONDS, lt_item_count(&items));
    cost->multiply_adds =
        (double)(items.batches * items.rows) * (double)items.columns * (double)(product->taps * product->inputs);
    cost->scratch_bytes = machine->hardware.threads * lt_direct_scratch_bytes(&depth, capacity_for(&depth, &items));
}

static void run_item(void *context, int64_t item, int thread) {
    const job *j = context;
    const lt_item_grid *items = &j->items;
    const lt_call *call = j->direct.call;
    int axes = j->direct.product->axes;
    int64_t blocks = items->row_blocks * items->column_blocks, number = item % blocks;
    int64_t first_row = (j->by_rows ? number / items->column_blocks : number % items->row_blocks) * items->block_rows;
    int64_t column_block = j->by_rows ? number % items->column_blocks : number / items->row_blocks;
    lt_row_index first;
    lt_region_seek(&call->region, axes, item / blocks * items->rows + first_row, first.at);
    lt_direct_block block = {.indices = &first, .rows = lt_min(items->block_rows, items->rows - first_row)};
    block.first_column = call->region.lo[axes] + column_block * items->block_columns;
    block.end_column = lt_min(block.first_column + items->block_columns, call->region.hi[axes]);
    lt_direct_block_run(&j->direct, &block, (char *)call->scratch + thread * j->thread_bytes);
}

void lt_direct_run(const lt_product *product, const lt_call *call) {
    lt_shape extent = lt_region_extent(&call->region);
    lt_depth_blocking depth = lt_block_depth(product, &call->machine->hardware);
    job j = {.items = lt_item_grid_of(product, &extent)};
    int threads = lt_call_threads(call->machine, work_seconds(product, &depth, &j.items, call->machine));
    cut_items(&j.items, most_block_rows(&depth), threads);
    j.by_rows = lt_shares_rows(j.items.rows, threads);
    lt_direct_open(&j.direct, product, call, &depth, capacity_for(&depth, &j.items));
    j.thread_bytes = lt_direct_scratch_bytes(&depth, j.direct.capacity);
    lt_parallel_for(threads > 1 ? call->threads : NULL, lt_item_count(&j.items), run_item, &j);
}

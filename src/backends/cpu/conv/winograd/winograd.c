/* Tiles are processed in blocks. A block's input is transformed first. Then, for a few output channels at a time, there
 * is a matrix product at every point, and the sums are transformed back. Threads that share a block each transform its
 * input for themselves, which is quicker than fetching it from another core's cache. */
#include "backends/cpu/conv/winograd/winograd.h"

#include <math.h>

#include "backends/cpu/conv/winograd/repair.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/product/panels.h"

/* A block is sized to stay in the second-level cache. With large weights it is larger, so that they are fetched less
 * often. */
#define LARGE_WEIGHT_BYTES (2 * LT_MIB)
#define SMALL_BLOCK_BYTES (384 * LT_KIB)
#define LARGE_BLOCK_BYTES (6 * LT_MIB)
#define SMALL_BLOCK_TILES 24
#define LARGE_BLOCK_TILES 48

#define ITEM_COLUMNS 64
#define COLUMNS_PER_TILE 5 /* Transforming a tile takes as long as fetching the weights of this many columns. */
#define SKIPPING_DEPTH 128 /* From this depth on, it pays to skip the points that a partial tile does not need. */
#define LONG_RUN_TILES 6
#define RUN_SECONDS 50e-9

/* The sizes that follow from the node and the region's extent alone. Strides count floats. */
typedef struct blocking {
    int64_t tiles, blocks;
    int64_t columns;             /* The number of columns that are multiplied at a time. */
    int64_t item_columns, parts; /* A block's columns are cut into `parts` work items. */
    int64_t segments, segment_stride, input_point_stride, sum_tile_stride;
    int64_t sum_floats, thread_floats; /* These never shrink as the region grows. */

    /* The points of 16-bit weights that are widened at a time, and the scratch for them. */
    int64_t widened_points, widened_floats;
} blocking;

/* The tiles of a block that need a certain point. The other tiles hang over the region's edge, and lack the outputs
 * that use that point. */
typedef struct tile_list {
    int64_t count;
    const float *inputs[LT_MOST_SEGMENTS][LARGE_BLOCK_TILES];
    float *sums[LARGE_BLOCK_TILES];
} tile_list;

/* The scratch of one thread. */
typedef struct workspace {
    int64_t block; /* The block whose transformed input this thread holds. */

    /* with[mask] lists the tiles that have all the edges in the mask, so with[0] lists every tile. */
    tile_list with[LT_WHOLE_TILE + 1];

    int64_t spoiled_count;
    lt_spoiled_tile spoiled[LARGE_BLOCK_TILES];

    /* First comes an area that holds lines, sums or repairs in turn. The transformed input and the widened weights
     * follow. */
    _Alignas(LT_ALIGNMENT) float data[];
} workspace;

typedef struct job {
    lt_tiles tiles;
    blocking blocking;
    const lt_gemm_kernels *kernels;
} job;

/* Cuts the tiles into blocks, and a block's columns into parts. With few tiles and many columns there may be fewer
 * blocks than threads. Returns a bound on the tiles in a block, which also holds for smaller regions. */
static int64_t cut_blocks(blocking *b, int64_t tiles, int64_t most_tiles, int64_t columns, int64_t threads) {
    int64_t worthwhile = lt_clamp(columns / COLUMNS_PER_TILE, LT_TILE_ROWS, most_tiles);
    int64_t blocks = lt_ceil_div(tiles, worthwhile);
    if (blocks >= threads)
        blocks = lt_round_up(lt_ceil_div(tiles, most_tiles), threads);
    b->tiles = lt_tiled_rows(lt_ceil_div(tiles, blocks));
    b->blocks = lt_ceil_div(tiles, b->tiles);
    int64_t parts = lt_max(lt_ceil_div(columns, ITEM_COLUMNS), lt_ceil_div(threads, b->blocks));
    b->item_columns = lt_part_size(columns, parts, LT_PANEL);
    b->parts = lt_ceil_div(columns, b->item_columns);
    return lt_tiled_rows(lt_clamp(lt_ceil_div(tiles, threads), lt_min(tiles, worthwhile), most_tiles));
}

static blocking choose_blocking(const lt_tiles *tiles, const lt_machine *machine, int64_t columns) {
    const lt_winograd *w = tiles->winograd;
    int64_t tile_bytes = w->points * w->depth * (int64_t)sizeof(float),
            lanes = lt_core_speed_of(machine->hardware.isa).lanes;
    bool large = (double)tile_bytes * (double)w->product->outputs > LARGE_WEIGHT_BYTES;
    int64_t fitting = (large ? LARGE_BLOCK_BYTES : SMALL_BLOCK_BYTES) / tile_bytes / LT_TILE_ROWS * LT_TILE_ROWS;
    int64_t best = large ? LARGE_BLOCK_TILES : SMALL_BLOCK_TILES;
    blocking b;
    int64_t room = cut_blocks(&b, tiles->count, lt_clamp(fitting, best / 2, best), columns, machine->hardware.threads);
    b.columns = lt_min(large ? ITEM_COLUMNS : lt_max(2 * LT_PANEL, 4 * lanes), lt_round_up(columns, LT_PANEL));

    int64_t spoiled = lt_round_up(w->product->inputs, lanes) - w->product->inputs;
    b.segments = lt_tile_segments(w);
    b.segment_stride = lt_round_up(w->depth / b.segments + (lt_joined_taps(w, lanes) > 1 ? 0 : spoiled), lanes);
    if (b.segment_stride % 256 == 0)
        b.segment_stride += LT_PANEL;
    b.input_point_stride = lt_odd_cache_lines(b.tiles * b.segments * b.segment_stride);
    b.sum_tile_stride = lt_odd_cache_lines(w->points * b.columns);
    b.sum_floats = lt_max(lt_max(LT_TILE_LINES_FLOATS, LT_REPAIR_FLOATS), room * b.sum_tile_stride);
    b.thread_floats = b.sum_floats + w->points * lt_odd_cache_lines(room * b.segments * b.segment_stride);
    b.widened_points = lt_clamp(LT_WIDENED_DEPTH * LT_WIDENED_COLUMNS / b.columns / w->depth, 1, w->points);
    int64_t widened = lt_widened_floats(w->depth, b.columns);
    widened = lt_max(widened, LT_WIDENED_DEPTH * LT_WIDENED_COLUMNS + lt_widened_floats(2, LT_WIDENED_COLUMNS));
    b.widened_floats = w->product->weight_type == LT_F32 ? 0 : widened;
    b.thread_floats += b.widened_floats;
    return b;
}

static int64_t workspace_bytes(const blocking *b) {
    return (int64_t)sizeof(workspace) + b->thread_floats * (int64_t)sizeof(float);
}

/* The typical length of a run. The tiles of a run share the pass along y, and the work of finding their addresses. */
static double run_tiles(const lt_tiles *tiles) {
    return (double)lt_min(lt_max(tiles->x.short_tiles, 1), LONG_RUN_TILES);
}

/* The fraction of the points along an axis that must be multiplied. A partial tile at the edge does not need them
 * all. */
static double needed_share(const lt_axis_tiling *tiling, const lt_winograd_axis *transform) {
    return 1 - (double)tiling->partial / (double)(tiling->count * transform->points);
}

static double multiplied_share(const lt_tiles *tiles) {
    const lt_winograd *w = tiles->winograd;
    return w->depth < SKIPPING_DEPTH ? 1 : needed_share(&tiles->y, &w->y) * needed_share(&tiles->x, &w->x);
}

/* The share of the segments that must be transformed. The first planes of a block or of the region have no earlier
 * plane to share segments with. */
static double unshared(const lt_tiles *tiles, int64_t per_block) {
    double segments = (double)lt_tile_segments(tiles->winograd);
    if (tiles->planes == 1 && tiles->winograd->x.pieces > 1)
        return (1 + (segments - 1) / (double)lt_min(per_block, lt_max(tiles->x.short_tiles, 1))) / segments;
    double planes = fmin((double)tiles->planes, (double)per_block / (double)tiles->x.count);
    return (1 + (segments - 1) * fmin(1, (double)tiles->winograd->product->axis[1].dilation / planes)) / segments;
}

/* The next two functions give the time on one thread. A transform is counted in simple vector instructions for each
 * float that it writes. */
static double loading_seconds(const lt_tiles *tiles, const lt_core_speed *speed, int64_t per_block) {
    const lt_winograd *w = tiles->winograd;
    double run = run_tiles(tiles), inputs = (double)w->product->inputs, taps = (double)w->depth / inputs;
    double pixels = (double)w->x.outputs + (double)(w->x.taps - 1) / run;
    int64_t joined = lt_joined_taps(w, speed->lanes);
    double filled = (double)lt_round_up(joined * w->product->inputs, speed->lanes) / (double)joined;
    double along_y = w->y.points > 1 || joined > 1 ? pixels * (double)w->y.points * inputs : pixels * inputs / 2;
    double floats =
        (double)w->z.points * along_y + (double)w->points * filled * (joined > 1 || w->z.points > 1 ? 1.3 : 1);
    return (double)tiles->count * unshared(tiles, per_block) * taps *
           (floats * 7 * speed->vector + (double)w->z.points * RUN_SECONDS / run);
}

static double multiplying_seconds(const lt_tiles *tiles, const lt_machine *machine, int64_t per_block, int64_t wanted) {
    const lt_winograd *w = tiles->winograd;
    lt_core_speed speed = lt_core_speed_of(machine->hardware.isa);
    int64_t blocks = lt_ceil_div(tiles->count, per_block), before_last = (blocks - 1) * per_block;
    double rows = (double)(before_last + lt_tiled_rows(tiles->count - before_last)), depth = (double)w->depth;
    double sums = (double)(w->points * lt_round_up(wanted, speed.lanes)), slowdown = wanted <= speed.lanes ? 1.4 : 1;
    double multiplying =
        multiplied_share(tiles) * rows * sums * (depth * slowdown * speed.multiply_add + 2 * speed.vector);
    double weights = depth * (double)(w->points * lt_round_up(wanted, LT_PANEL));
    double fetches = weights * sizeof(float) > SMALL_BLOCK_BYTES ? (double)blocks : 1;
    double storing =
        sums * 9 * speed.vector + (double)lt_ceil_div(wanted, 2 * LT_PANEL) * RUN_SECONDS / run_tiles(tiles);
    if (w->product->weight_type != LT_F32)
        multiplying += lt_widening_seconds((double)blocks * weights, &speed);
    return lt_seconds_with_fetching(machine, multiplying, fetches * weights * lt_dtype_bytes(w->product->weight_type)) +
           (double)tiles->count * storing;
}

/* The time spent waiting for memory. It is longer than with direct sums, since a transform has no multiplications to
 * overlap it with. */
static double waiting_seconds(const lt_winograd *w, int64_t tiles, double sharers, int64_t columns) {
    const lt_product_axis *x = &w->product->axis[w->product->axes - 1], *y = x - 1;
    double read = (double)w->product->inputs * (double)(lt_min(x->stride, x->taps) * lt_min(y->stride, y->taps));
    return 1.2 * lt_waiting_seconds((double)(tiles * w->z.outputs * w->y.outputs * w->x.outputs) *
                                    (sharers * read + (double)columns));
}

void lt_winograd_cost(const lt_winograd *w, const lt_machine *machine, const lt_shape *extent, lt_cost *cost) {
    lt_tiles tiles;
    lt_tiles_count(&tiles, w, extent);
    lt_tiles_share_planes(&tiles, extent);
    int64_t columns = extent->dims[w->product->axes];
    blocking b = choose_blocking(&tiles, machine, columns);
    lt_core_speed speed = lt_core_speed_of(machine->hardware.isa);
    double sharers = (double)lt_min(lt_ceil_div(machine->hardware.threads, b.blocks), b.parts);
    double seconds =
        sharers * loading_seconds(&tiles, &speed, b.tiles) + multiplying_seconds(&tiles, machine, b.tiles, columns);
    seconds += waiting_seconds(w, tiles.count, sharers, columns);
    cost->seconds = lt_items_seconds(machine, seconds, b.blocks * b.parts);
    cost->multiply_adds =
        (double)tiles.count * (double)(w->points * w->depth) * (double)columns * multiplied_share(&tiles);
    cost->scratch_bytes = machine->hardware.threads * workspace_bytes(&b);
}

static workspace *workspace_of(const job *j, int thread) {
    return (workspace *)((char *)j->tiles.call->scratch + thread * workspace_bytes(&j->blocking));
}

static void append_tile(tile_list *list, const tile_list *from, int64_t tile, int64_t segments) {
    for (int64_t segment = 0; segment < segments; segment++)
        list->inputs[segment][list->count] = from->inputs[segment][tile];
    list->sums[list->count++] = from->sums[tile];
}

/* Pads a list to whole register tiles by repeating its last tile. */
static void pad_list(tile_list *list, int64_t segments) {
    for (int64_t rows = list->count ? lt_tiled_rows(list->count) : 0; list->count < rows;)
        append_tile(list, list, list->count - 1, segments);
}

static void list_by_edges(const job *j, const lt_tile_buffer *block, workspace *own) {
    unsigned char edges[LARGE_BLOCK_TILES];
    lt_tiles_find_edges(&j->tiles, block, edges);
    for (int wanted = 1; wanted <= LT_WHOLE_TILE; wanted++) {
        own->with[wanted].count = 0;
        for (int64_t tile = 0; tile < block->count; tile++)
            if ((edges[tile] & wanted) == wanted)
                append_tile(&own->with[wanted], &own->with[0], tile, j->blocking.segments);
        pad_list(&own->with[wanted], j->blocking.segments);
    }
}

static void load_block(const job *j, const lt_tile_buffer *block, workspace *own) {
    tile_list *all = &own->with[0];
    lt_tiles_load_shared(&j->tiles, block, own->data, (const float **)all->inputs, LARGE_BLOCK_TILES);
    own->spoiled_count = lt_find_spoiled_outputs(&j->tiles, block, own->spoiled);
    for (all->count = 0; all->count < block->count; all->count++)
        all->sums[all->count] = own->data + all->count * j->blocking.sum_tile_stride;
    pad_list(all, j->blocking.segments);
    if (j->tiles.winograd->depth >= SKIPPING_DEPTH)
        list_by_edges(j, block, own);
}

/* The packed weights of some columns, as they are stored. */
typedef struct stored_weights {
    lt_panels panels;
    int64_t column;
    float *scratch; /* Scratch to widen the weights in, or NULL if they are float32. */
} stored_weights;

/* Multiplies, and widens the weights of the batch's points in the same pass. If the columns start in the middle of a
 * panel, the weights are widened beforehand. */
static void multiply_widened(const job *j, lt_gemm_batch batch, const stored_weights *kept) {
    const lt_winograd *w = j->tiles.winograd;
    lt_isa isa = j->tiles.call->machine->hardware.isa;
    lt_panel_rows rows = {.format = LT_PANEL_SCALED,
                          .depth = w->points * w->depth,
                          .first = batch.first * w->depth,
                          .count = (batch.end - batch.first) * w->depth};
    bool aligned = kept->column % LT_PANEL == 0;
    batch.weights = aligned ? lt_widened_place(&kept->panels, &rows, kept->scratch)
                            : lt_widen_panels(w->product, isa, &kept->panels, kept->column, rows, kept->scratch);
    batch.weights.data -= rows.first * LT_PANEL; /* The batch wants the address that point 0 would have. */
    lt_scaled_panels panels = {(const char *)kept->panels.data, batch.weights.prefetch_stride};
    int64_t done = aligned ? (*LT_TABLE_FOR(lt_multiply_widening, isa))(&batch, &panels) : 0;
    batch.rows -= done;
    batch.sources += done;
    batch.outputs += done;
    if (batch.rows > 0)
        j->kernels->multiply_batch(&batch);
}

/* Multiplies the listed tiles at the points from `first` to before `end`. The sums of other tiles stay as they are. */
static void multiply_points(const job *j, lt_gemm_batch batch, const stored_weights *kept, int64_t first, int64_t end,
                            const tile_list *list) {
    batch.first = first;
    batch.end = end;
    batch.rows = list->count;
    batch.sources = (const float *const *)list->inputs;
    batch.outputs = list->sums;
    if (first >= end || list->count == 0)
        return;
    if (!kept->scratch)
        j->kernels->multiply_batch(&batch);
    for (; kept->scratch && batch.first < end; batch.first = batch.end) {
        batch.end = lt_min(batch.first + j->blocking.widened_points, end);
        multiply_widened(j, batch, kept);
    }
}

static void multiply_block(const job *j, const lt_gemm_batch *batch, int64_t column, workspace *own) {
    const lt_winograd *w = j->tiles.winograd;
    const blocking *b = &j->blocking;
    stored_weights kept = {batch->weights, column,
                           b->widened_floats ? own->data + b->thread_floats - b->widened_floats : NULL};
    if (w->depth < SKIPPING_DEPTH || own->with[LT_WHOLE_TILE].count == own->with[0].count) {
        multiply_points(j, *batch, &kept, 0, w->points, &own->with[0]);
        return;
    }
    for (int64_t row = 0; row < w->z.points * w->y.points; row++) {
        int edges = row % w->y.points == w->y.points - 1 ? LT_LAST_ROW : 0;
        int64_t end = (row + 1) * w->x.points;
        multiply_points(j, *batch, &kept, end - w->x.points, end - 1, &own->with[edges]);
        multiply_points(j, *batch, &kept, end - 1, end, &own->with[edges | LT_LAST_COLUMN]);
    }
}

static void multiply_and_store(const job *j, const lt_tile_buffer *block, int64_t column, int64_t end, workspace *own) {
    const lt_winograd *w = j->tiles.winograd;
    lt_tile_buffer sums = *block;
    sums.data = own->data;
    sums.tile_stride = j->blocking.sum_tile_stride;
    lt_gemm_batch batch = {.segments = j->blocking.segments,
                           .table_stride = LARGE_BLOCK_TILES,
                           .length = w->depth / j->blocking.segments,
                           .source_stride = block->point_stride};
    for (; column < end; column += batch.weights.columns) {
        int64_t until = lt_min(end, column + j->blocking.columns);
        batch.weights = lt_product_weights(w->product, j->tiles.call, NULL, column, until);
        batch.output_stride = sums.point_stride = lt_round_up(batch.weights.columns, j->tiles.lanes);
        multiply_block(j, &batch, column, own);
        float scales[ITEM_COLUMNS];
        bool scaled = w->product->weight_type != LT_F32;
        if (scaled)
            lt_column_scales(&batch.weights, w->points * w->depth, scales);
        lt_tiles_store(&j->tiles, &sums, column, batch.weights.columns, scaled ? scales : NULL);
    }
}

/* The parts of a block are consecutive items, so a thread usually finds the block's input already transformed. */
static void run_item(void *context, int64_t item, int thread) {
    const job *j = context;
    const blocking *b = &j->blocking;
    const lt_region *region = &j->tiles.call->region;
    workspace *own = workspace_of(j, thread);
    int64_t number = item / b->parts, column = region->lo[region->rank - 1] + item % b->parts * b->item_columns;
    float peaks[LT_PANEL] = {0};
    lt_tile_buffer block = {.data = own->data + b->sum_floats,
                            .peaks = peaks,
                            .first = number * b->tiles,
                            .count = lt_min(b->tiles, j->tiles.count - number * b->tiles),
                            .tile_stride = b->segment_stride,
                            .point_stride = b->input_point_stride};
    if (own->block != number) {
        own->block = number;
        load_block(j, &block, own);
    }
    int64_t end = lt_min(column + b->item_columns, region->hi[region->rank - 1]);
    multiply_and_store(j, &block, column, end, own);
    if (own->spoiled_count > 0)
        lt_repair_outputs(
            &(lt_repair){&j->tiles, own->spoiled, own->spoiled_count, column, end, own->data, b->sum_floats});
}

void lt_winograd_run(const lt_winograd *winograd, const lt_call *call) {
    job j = {.kernels = LT_TABLE_FOR(lt_gemm_kernels, call->machine->hardware.isa)};
    int last = call->region.rank - 1;
    lt_shape extent = lt_region_extent(&call->region);
    lt_tiles_open(&j.tiles, winograd, call);
    lt_tiles_share_planes(&j.tiles, &extent);
    j.blocking = choose_blocking(&j.tiles, call->machine, extent.dims[last]);
    for (int thread = 0; thread < call->machine->hardware.threads; thread++)
        workspace_of(&j, thread)->block = -1;
    lt_parallel_for(call->threads, j.blocking.blocks * j.blocking.parts, run_item, &j);
}

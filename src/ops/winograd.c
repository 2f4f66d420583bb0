/* Tiles go through in blocks: transform the block's input, then for a few output channels at a time, multiply at
 * every point and transform back. With small weights each thread takes blocks of its own, which stay in its cache.
 * With large ones all threads work on one larger block, so that the weights are fetched less often. */
#include "ops/winograd.h"

#include "ops/rows.h"
#include "ops/winograd_tiles.h"

#define SHARED_WEIGHT_BYTES (2 * LT_MIB)
#define OWN_BLOCK_BYTES (384 * LT_KIB)
#define SHARED_BLOCK_BYTES (4 * LT_MIB)
#define OWN_BLOCK_TILES 24
#define SHARED_BLOCK_TILES 48
#define LONG_RUN_TILES 6
#define RUN_SECONDS 50e-9

/* What follows from the node and the size of the region alone. It gives the scratch, so it never shrinks as the region
 * grows. Strides count floats. */
typedef struct blocking {
    bool shared;
    int64_t most_tiles; /* in a block, as the kernels round them */
    int64_t columns;    /* that are multiplied at a time */
    int64_t input_tile_stride, input_point_stride, input_floats;
    int64_t sum_tile_stride, thread_floats;
} blocking;

/* The work items that multiply a shared block. */
typedef struct sharing {
    int64_t tiles, columns; /* of each */
    int64_t tile_parts, column_parts;
} sharing;

typedef struct job {
    lt_tiles tiles;
    blocking blocking;
    const lt_gemm_kernels *kernels;
    int64_t block_tiles;
    lt_tile_buffer block; /* the shared one */
    int64_t load_tiles;   /* for each work item */
    sharing sharing;
} job;

static bool choose_axis(const lt_product_axis *axis, int64_t most_outputs, lt_tile_axis *chosen) {
#define DESCRIBE_FORM(m, r) {LT_FORM_##m##_##r, m, r, m + r - 1},
    static const lt_tile_axis forms[] = {LT_WINOGRAD_FORMS(DESCRIBE_FORM)};
    *chosen = forms[LT_FORM_1_1];
    for (int i = 0; i < LT_FORM_COUNT && axis->stride == 1; i++)
        if (forms[i].taps == axis->taps && forms[i].outputs <= most_outputs && forms[i].outputs > chosen->outputs)
            *chosen = forms[i];
    return chosen->outputs > 1 || most_outputs == 1;
}

bool lt_winograd_choose(const lt_product *product, int64_t most_rows, int64_t most_columns, lt_winograd *winograd) {
    int x = product->axes - 1;
    if (product->groups > 1 || product->inputs == 0 || !choose_axis(&product->axis[x], most_columns, &winograd->x) ||
        !choose_axis(&product->axis[x - 1], most_rows, &winograd->y))
        return false;
    winograd->product = product;
    winograd->points = winograd->y.points * winograd->x.points;
    winograd->depth = product->taps / (winograd->y.taps * winograd->x.taps) * product->inputs;
    return true;
}

static blocking choose_blocking(const lt_tiles *tiles, const lt_machine *machine) {
    const lt_winograd *w = tiles->winograd;
    int64_t tile_bytes = w->points * w->depth * (int64_t)sizeof(float), lanes = lt_core_speed_of(machine->isa).lanes;
    blocking b = {.shared = (double)tile_bytes * (double)w->product->outputs > SHARED_WEIGHT_BYTES};
    int64_t fitting = (b.shared ? SHARED_BLOCK_BYTES : OWN_BLOCK_BYTES) / tile_bytes / LT_TILE_ROWS * LT_TILE_ROWS;
    int64_t best = b.shared ? SHARED_BLOCK_TILES : OWN_BLOCK_TILES;
    b.most_tiles = lt_clamp(fitting, best / 2, best);
    b.most_tiles = lt_min(b.most_tiles, lt_tiled_rows(lt_ceil_div(tiles->count, b.shared ? 1 : machine->threads)));
    b.columns =
        lt_min(b.shared ? 4 * LT_PANEL : lt_max(2 * LT_PANEL, 4 * lanes), lt_round_up(w->product->outputs, LT_PANEL));

    int64_t spoiled = lt_round_up(w->product->inputs, lanes) - w->product->inputs;
    b.input_tile_stride = lt_round_up(w->depth + spoiled, lanes);
    if (b.input_tile_stride % 256 == 0)
        b.input_tile_stride += LT_PANEL;
    b.input_point_stride = lt_odd_lines(b.most_tiles * b.input_tile_stride);
    /* A part of a shared block may end in a tile that hangs over the block's end. */
    b.input_floats = w->points * b.input_point_stride + lt_odd_lines(LT_SHORT_TILE_ROWS * b.input_tile_stride);
    b.sum_tile_stride = lt_odd_lines(w->points * b.columns);
    b.thread_floats = lt_max(LT_TILE_LINES_FLOATS, b.most_tiles * b.sum_tile_stride) + (b.shared ? 0 : b.input_floats);
    return b;
}

static int64_t block_tiles(const blocking *b, int64_t tiles, int64_t threads) {
    int64_t blocks = lt_round_up(lt_ceil_div(tiles, b->most_tiles), b->shared ? 1 : threads);
    return lt_tiled_rows(lt_ceil_div(tiles, blocks));
}

/* Divides the products of a shared block, by columns as far as that goes, so that all threads get as much. */
static sharing share_block(const blocking *b, int64_t tiles, int64_t columns, int64_t threads) {
    sharing s = {.columns = lt_part_size(columns, lt_round_up(lt_ceil_div(columns, b->columns), threads), LT_PANEL)};
    s.column_parts = lt_ceil_div(columns, s.columns);
    bool even = s.column_parts % threads == 0 || s.column_parts > 4 * threads;
    s.tiles = lt_part_size(tiles, even ? 1 : lt_max(2, lt_ceil_div(threads, s.column_parts)), LT_TILE_ROWS);
    s.tile_parts = lt_ceil_div(tiles, s.tiles);
    return s;
}

/* Tiles that follow each other in a line share the pass along y, and the work of finding their place. */
static double run_tiles(const lt_tiles *tiles) {
    return (double)lt_min(lt_max(tiles->x.short_tiles, 1), LONG_RUN_TILES);
}

/* These two are for one thread. Transforms count as simple vector instructions, for each float that they give. */
static double loading_seconds(const lt_tiles *tiles, const blocking *b, const lt_core_speed *speed) {
    const lt_winograd *w = tiles->winograd;
    double run = run_tiles(tiles), inputs = (double)w->product->inputs, taps = (double)w->depth / inputs;
    double pixels = (double)w->x.outputs + (double)(w->x.taps - 1) / run;
    double floats =
        pixels * (double)w->y.points * inputs + (double)(w->points * lt_round_up(w->product->inputs, speed->lanes));
    return (double)tiles->count * taps * (floats * (b->shared ? 7.5 : 5) * speed->vector + RUN_SECONDS / run);
}

static double multiplying_seconds(const lt_tiles *tiles, const lt_machine *machine, int64_t per_block, int64_t wanted) {
    const lt_winograd *w = tiles->winograd;
    lt_core_speed speed = lt_core_speed_of(machine->isa);
    int64_t blocks = lt_ceil_div(tiles->count, per_block), before_last = (blocks - 1) * per_block;
    double rows = (double)(before_last + lt_tiled_rows(tiles->count - before_last)), depth = (double)w->depth;
    double sums = (double)(w->points * lt_round_up(wanted, speed.lanes)), slowdown = wanted <= speed.lanes ? 1.4 : 1;
    double multiplying = rows * sums * (depth * slowdown * speed.multiply_add + 2 * speed.vector);
    double weights = depth * (double)(w->points * lt_round_up(wanted, LT_PANEL));
    double fetches = weights * sizeof(float) > OWN_BLOCK_BYTES ? (double)blocks : 1;
    double storing =
        sums * 7 * speed.vector + (double)lt_ceil_div(wanted, 2 * LT_PANEL) * RUN_SECONDS / run_tiles(tiles);
    return lt_with_fetching(machine, multiplying, fetches * weights) + (double)tiles->count * storing;
}

void lt_winograd_cost(const lt_winograd *w, const lt_machine *machine, const lt_shape *extent, lt_cost *cost) {
    lt_tiles tiles;
    lt_tiles_count(&tiles, w, extent);
    blocking b = choose_blocking(&tiles, machine);
    lt_core_speed speed = lt_core_speed_of(machine->isa);
    int64_t per_block = block_tiles(&b, tiles.count, machine->threads), blocks = lt_ceil_div(tiles.count, per_block);
    int64_t columns = extent->dims[w->product->axes], floats = machine->threads * b.thread_floats;
    double loading = loading_seconds(&tiles, &b, &speed),
           rest = multiplying_seconds(&tiles, machine, per_block, columns);
    if (b.shared) {
        sharing s = share_block(&b, per_block, columns, machine->threads);
        cost->seconds =
            (double)blocks * (lt_call_seconds(machine, loading / (double)blocks) +
                              lt_items_seconds(machine, rest / (double)blocks, s.column_parts * s.tile_parts));
        floats += b.input_floats;
    } else {
        cost->seconds = lt_items_seconds(machine, loading + rest, blocks);
    }
    cost->multiply_adds = (double)tiles.count * (double)(w->points * w->depth) * (double)columns;
    cost->scratch_bytes = floats * (int64_t)sizeof(float);
}

/* First a thread's lines, then its sums. */
static float *thread_scratch(const job *j, int thread) {
    return (float *)j->tiles.call->scratch + thread * j->blocking.thread_floats;
}

static lt_tile_buffer block_at(const job *j, float *data, int64_t first) {
    return (lt_tile_buffer){.data = data,
                            .first = first,
                            .count = lt_min(j->block_tiles, j->tiles.count - first),
                            .tile_stride = j->blocking.input_tile_stride,
                            .point_stride = j->blocking.input_point_stride};
}

static lt_tile_buffer part_of(const lt_tile_buffer *block, int64_t first, int64_t most) {
    lt_tile_buffer part = *block;
    part.data += first * block->tile_stride;
    part.first += first;
    part.count = lt_min(most, block->count - first);
    return part;
}

/* The kernels also multiply a few rows past the last tile. Leftover bytes there could be denormal, which is slow. */
static void clear_spare_tiles(const lt_winograd *w, const lt_tile_buffer *block) {
    for (int64_t tile = block->count; tile < lt_tiled_rows(block->count); tile++)
        for (int64_t point = 0; point < w->points; point++)
            memset(block->data + tile * block->tile_stride + point * block->point_stride, 0,
                   (size_t)w->depth * sizeof(float));
}

static void multiply_and_store(const job *j, const lt_tile_buffer *block, int64_t column, int64_t end, int thread) {
    const lt_winograd *w = j->tiles.winograd;
    lt_tile_buffer sums = *block;
    sums.data = thread_scratch(j, thread);
    sums.tile_stride = j->blocking.sum_tile_stride;
    lt_gemm_batch batch = {.count = w->points,
                           .rows = block->count,
                           .depth = w->depth,
                           .sources = block->data,
                           .source_row_stride = block->tile_stride,
                           .source_stride = block->point_stride,
                           .outputs = sums.data,
                           .output_row_stride = sums.tile_stride};
    for (; column < end; column += batch.weights.columns) {
        int64_t until = lt_min(end, column + j->blocking.columns);
        batch.weights = lt_product_weights(w->product, j->tiles.call, NULL, column, until);
        batch.output_stride = sums.point_stride = lt_round_up(batch.weights.columns, j->tiles.lanes);
        j->kernels->multiply_batch(&batch);
        lt_tiles_store(&j->tiles, &sums, column, batch.weights.columns);
    }
}

static void run_own_block(void *context, int64_t item, int thread) {
    const job *j = context;
    const lt_region *region = &j->tiles.call->region;
    float *input = thread_scratch(j, thread + 1) - j->blocking.input_floats;
    lt_tile_buffer block = block_at(j, input, item * j->block_tiles);
    lt_tiles_load(&j->tiles, &block, thread_scratch(j, thread));
    clear_spare_tiles(j->tiles.winograd, &block);
    multiply_and_store(j, &block, region->lo[region->rank - 1], region->hi[region->rank - 1], thread);
}

static void load_part(void *context, int64_t item, int thread) {
    const job *j = context;
    lt_tile_buffer part = part_of(&j->block, item * j->load_tiles, j->load_tiles);
    lt_tiles_load(&j->tiles, &part, thread_scratch(j, thread));
}

static void multiply_part(void *context, int64_t item, int thread) {
    const job *j = context;
    const lt_region *region = &j->tiles.call->region;
    const sharing *s = &j->sharing;
    lt_tile_buffer part = part_of(&j->block, item % s->tile_parts * s->tiles, s->tiles);
    int64_t column = region->lo[region->rank - 1] + item / s->tile_parts * s->columns;
    multiply_and_store(j, &part, column, lt_min(column + s->columns, region->hi[region->rank - 1]), thread);
}

static void run_shared_block(job *j) {
    const lt_call *call = j->tiles.call;
    int64_t threads = call->machine->threads, tiles = j->block.count;
    int64_t columns = call->region.hi[call->region.rank - 1] - call->region.lo[call->region.rank - 1];
    j->load_tiles = lt_clamp(tiles / (4 * threads), 1, LONG_RUN_TILES);
    j->sharing = share_block(&j->blocking, tiles, columns, threads);
    clear_spare_tiles(j->tiles.winograd, &j->block);
    lt_parallel_for(call->threads, lt_ceil_div(tiles, j->load_tiles), load_part, j);
    lt_parallel_for(call->threads, j->sharing.tile_parts * j->sharing.column_parts, multiply_part, j);
}

void lt_winograd_run(const lt_winograd *winograd, const lt_call *call) {
    job j = {.kernels = LT_TABLE_FOR(lt_gemm_kernels, call->machine->isa)};
    lt_tiles_open(&j.tiles, winograd, call);
    j.blocking = choose_blocking(&j.tiles, call->machine);
    j.block_tiles = block_tiles(&j.blocking, j.tiles.count, call->machine->threads);
    if (!j.blocking.shared) {
        lt_parallel_for(call->threads, lt_ceil_div(j.tiles.count, j.block_tiles), run_own_block, &j);
        return;
    }
    for (int64_t first = 0; first < j.tiles.count; first += j.block_tiles) {
        j.block = block_at(&j, thread_scratch(&j, call->machine->threads), first);
        run_shared_block(&j);
    }
}

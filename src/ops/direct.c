#include "ops/direct.h"

#include <string.h>

#include "ops/panels.h"
#include "ops/rows.h"

/* A work item is a block of rows by a block of columns. It goes through the depth in chunks, such that a chunk of its
 * rows stays in the second-level cache. */
#define BLOCK_ROWS 96
#define SHALLOW_BLOCK_FLOATS 6144 /* shallow products take more rows, so that an item is worth its setup */
#define BLOCK_COLUMNS 256
#define CHUNK_DEPTH LT_NARROW_DEPTH
#define WIDENED_DEPTH 256
#define CHUNK_SEGMENTS 64
#define ITEMS_PER_THREAD 8
#define WIDE_COLUMNS 64 /* blocks are cut to fewer columns only as a last resort */

/* With so few channels, the taps along the last axis are joined into one segment. */
#define FEW_CHANNELS 16

/* With so few outputs, vectors run along the depth if its segments are long enough. */
#define FEW_OUTPUTS 4
#define LONG_SEGMENT 16

/* The time spent outside the kernels. */
#define POINTER_SECONDS 0.7e-9
#define ITEM_SECONDS 0.2e-6

/* How the depth is cut. A segment is a stretch of it that lies together in the input. */
typedef struct depth_cut {
    int64_t joined_taps; /* in each segment */
    int64_t segments, length;
    int64_t chunk_segments, chunk_length;
    bool narrow;
    bool pairs;                          /* the processor multiplies bfloat16 as it is kept */
    bool widens_sources, widens_weights; /* a chunk at a time */
    bool stages_sums;                    /* the output is too coarse to hold them between chunks */
} depth_cut;

/* How the output is cut. */
typedef struct item_cut {
    int64_t batches, rows, columns;
    int64_t block_rows, block_columns;
    int64_t row_blocks, column_blocks;
    bool by_rows; /* a thread's items have the same rows, not the same columns */
} item_cut;

/* The scratch of one thread. */
typedef struct tables {
    int64_t stride;
    float **outputs;
    const float **residuals;
    const float **sources; /* [chunk_segments][stride] */
    float *patches;        /* copies of joined segments that cross an edge */

    /* For 16-bit tensors. */
    const float **widened_rows;
    float **staged_sums;
    float *widened_sources, *widened_weights;
} tables;

typedef struct job {
    const lt_product *product;
    const lt_call *call;
    void (*multiply)(const lt_gemm *gemm);
    lt_region need;
    depth_cut depth;
    item_cut items;
    int64_t thread_bytes;
} job;

typedef struct block {
    const job *job;
    tables tables;
    int64_t index[LT_MAX_RANK]; /* of the first row */
    int64_t rows, first_column, end_column;
} block;

/* Some segments, or part of one. */
typedef struct chunk {
    int64_t first_segment, segments, start, length;
} chunk;

static depth_cut cut_depth(const lt_product *product, lt_isa isa) {
    const lt_product_axis *x = &product->axis[product->axes - 1];
    bool joins = product->groups == 1 && product->inputs < FEW_CHANNELS && x->dilation == 1 &&
                 x->taps * product->inputs <= CHUNK_DEPTH;
    depth_cut cut = {.joined_taps = joins ? x->taps : 1, .segments = joins ? product->taps / x->taps : product->taps};
    cut.chunk_length = cut.length = cut.joined_taps * product->inputs;
    cut.chunk_segments = 1;
    cut.narrow = product->outputs <= FEW_OUTPUTS && cut.length >= LONG_SEGMENT;
    cut.pairs = product->input_type == LT_BF16 && product->weight_type == LT_BF16 && product->inputs % 2 == 0 &&
                !cut.narrow && lt_isa_multiplies_pairs(isa);
    cut.widens_sources = product->input_type != LT_F32 && !cut.pairs;
    cut.widens_weights = product->weight_type != LT_F32 && !cut.pairs;
    int64_t deepest = cut.pairs ? 2 * CHUNK_DEPTH : CHUNK_DEPTH;
    if (cut.widens_sources || cut.widens_weights) /* joined taps stay together */
        deepest = lt_max(WIDENED_DEPTH, joins ? cut.length : 0);
    if (cut.length > deepest) {
        cut.chunk_length = lt_part_size(cut.length, lt_ceil_div(cut.length, deepest), LT_PANEL);
    } else if (cut.segments > 1) {
        int64_t most = lt_min(CHUNK_SEGMENTS, deepest / lt_max(cut.length, 1));
        cut.chunk_segments = lt_part_size(cut.segments, lt_ceil_div(cut.segments, most), 1);
    }
    cut.stages_sums =
        product->output_type != LT_F32 && (cut.chunk_length < cut.length || cut.chunk_segments < cut.segments);
    return cut;
}

static int64_t most_block_rows(const depth_cut *depth) {
    int64_t rows =
        SHALLOW_BLOCK_FLOATS / lt_max(1, depth->chunk_segments * depth->chunk_length) / LT_TILE_ROWS * LT_TILE_ROWS;
    return lt_clamp(rows, depth->joined_taps > 1 ? BLOCK_ROWS / 4 : BLOCK_ROWS, 3 * BLOCK_ROWS);
}

static item_cut measure_items(const lt_product *product, const lt_shape *extent) {
    item_cut cut = {.batches = 1, .rows = 1, .columns = extent->dims[product->axes]};
    for (int axis = 0; axis < product->axes; axis++)
        *(axis < product->batch_axes ? &cut.batches : &cut.rows) *= extent->dims[axis];
    return cut;
}

/* Cutting columns makes threads share inputs, and cutting rows makes them share weights. */
static void cut_items(item_cut *cut, int64_t most_rows, int64_t threads) {
    int64_t wanted = threads > 1 ? lt_ceil_div(threads * ITEMS_PER_THREAD, cut->batches) : 1;
    int64_t row_blocks = lt_ceil_div(cut->rows, most_rows), column_blocks = lt_ceil_div(cut->columns, BLOCK_COLUMNS);
    cut->by_rows = lt_shares_rows(cut->rows, threads);
    if (cut->by_rows && cut->batches == 1)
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
    if (row_blocks > 1 && (cut->by_rows ? 1 : cut->column_blocks) * cut->batches % threads != 0)
        row_blocks = lt_round_up(row_blocks, threads);
    cut->block_rows = lt_part_size(cut->rows, row_blocks, LT_TILE_ROWS);
    cut->row_blocks = lt_ceil_div(cut->rows, cut->block_rows);
}

static int64_t item_count(const item_cut *cut) {
    return cut->batches * cut->row_blocks * cut->column_blocks;
}

static int64_t table_stride(const depth_cut *depth, int64_t rows) {
    return lt_min(rows, most_block_rows(depth)) + LT_TILE_ROWS - 1;
}

static int64_t table_bytes(const depth_cut *depth, int64_t stride) {
    int64_t patch_floats = depth->joined_taps > 1 ? depth->chunk_segments * depth->length : 0;
    int64_t row_bytes = (2 + depth->chunk_segments) * (int64_t)sizeof(float *) + patch_floats * (int64_t)sizeof(float);
    return lt_round_up(stride * row_bytes, LT_ALIGNMENT);
}

/* The scratch for 16-bit tensors, in floats. It follows the tables. */
typedef struct staging {
    int64_t tables, source_row, weights, sum_row;
} staging;

static staging staging_of(const depth_cut *depth, int64_t stride, int64_t columns) {
    int64_t terms = depth->chunk_segments * depth->chunk_length;
    bool has_tables = depth->widens_sources || depth->stages_sums;
    return (staging){has_tables ? lt_round_up(2 * stride * (int64_t)sizeof(void *) / (int64_t)sizeof(float), LT_PANEL)
                                : 0,
                     depth->widens_sources ? lt_odd_lines(terms) : 0,
                     depth->widens_weights ? lt_widened_floats(terms, lt_min(columns, LT_WIDENED_COLUMNS)) : 0,
                     depth->stages_sums ? lt_odd_lines(lt_min(columns, BLOCK_COLUMNS)) : 0};
}

static int64_t thread_bytes(const depth_cut *depth, const item_cut *items) {
    int64_t stride = table_stride(depth, items->rows);
    staging s = staging_of(depth, stride, items->columns);
    return table_bytes(depth, stride) +
           (s.tables + s.weights + stride * (s.source_row + s.sum_row)) * (int64_t)sizeof(float);
}

/* The kernels' time for one row and one group. Setting up and finishing count as simple vector instructions. */
static double row_seconds(const depth_cut *depth, int64_t columns, const lt_core_speed *speed) {
    double segments = (double)depth->segments, terms = segments * (double)depth->length / (depth->pairs ? 2 : 1);
    if (depth->narrow) {
        double padded = segments * (double)lt_round_up(depth->length, speed->lanes);
        return (double)columns * (1.4 * padded * speed->multiply_add + (8 * segments + 120) * speed->vector);
    }
    /* A tile of one vector has too few sums to keep the multipliers busy. */
    double padded = columns <= speed->lanes ? 1.4 * (double)speed->lanes : (double)lt_round_up(columns, speed->lanes);
    return padded * (terms * speed->multiply_add + (1.5 * segments + 6 + terms / 64) * speed->vector);
}

/* On one thread. */
static double work_seconds(const lt_product *product, const depth_cut *depth, const item_cut *items,
                           const lt_machine *machine) {
    lt_core_speed speed = lt_core_speed_of(machine->isa);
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
    return pointers * POINTER_SECONDS + lt_waiting_seconds(touched) +
           lt_with_fetching(machine, multiplying, weights * lt_dtype_bytes(product->weight_type));
}

void lt_direct_cost(const lt_product *product, const lt_machine *machine, const lt_shape *extent, lt_cost *cost) {
    depth_cut depth = cut_depth(product, machine->isa);
    item_cut items = measure_items(product, extent);
    double seconds = work_seconds(product, &depth, &items, machine);
    cut_items(&items, most_block_rows(&depth), lt_call_threads(machine, seconds));
    cost->seconds = lt_items_seconds(machine, seconds + (double)item_count(&items) * ITEM_SECONDS, item_count(&items));
    cost->multiply_adds =
        (double)(items.batches * items.rows) * (double)items.columns * (double)(product->taps * product->inputs);
    cost->scratch_bytes = machine->threads * thread_bytes(&depth, &items);
}

/* How many of the block's rows, from `row` at `index` on, lie in one line. */
static int64_t rows_in_line(const block *b, const int64_t *index, int64_t row) {
    int x = b->job->product->axes - 1;
    return lt_min(b->rows - row, b->job->call->region.hi[x] - index[x]);
}

static void next_line(const block *b, int64_t *index) {
    const lt_region *region = &b->job->call->region;
    int x = b->job->product->axes - 1;
    index[x] = region->lo[x];
    lt_region_next(region, x, index);
}

static void point_at_rows(const block *b, const lt_view *view, float **table) {
    int64_t index[LT_MAX_RANK];
    memcpy(index, b->index, sizeof index);
    for (int64_t row = 0, count; row < b->rows; row += count, next_line(b, index)) {
        count = rows_in_line(b, index, row);
        lt_point_along_row(view, index, 1, count, table + row);
    }
}

/* A segment that starts at `x` and does not lie together in the input. */
static const float *patch_segment(const job *j, const char *line, int64_t x, float *patch) {
    if (!line || j->depth.joined_taps == 1)
        return lt_zeros;
    int axis = j->product->axes - 1;
    int64_t size = j->call->node->inputs[0]->shape.dims[axis];
    int64_t pixel_bytes = j->product->inputs * lt_dtype_bytes(j->product->input_type);
    for (int64_t tap = 0; tap < j->depth.joined_taps; tap++, x++) {
        const void *from = x >= 0 && x < size ? line + lt_view_offset(&j->call->inputs[0], axis, x) : (void *)lt_zeros;
        memcpy((char *)patch + tap * pixel_bytes, from, (size_t)pixel_bytes);
    }
    return patch;
}

/* Fills `count` entries of the source table from `entry` on, for segments that start at `x` and at each stride on. */
static void point_along_line(const block *b, const char *line, int64_t x, int64_t channel, int64_t entry,
                             int64_t count) {
    const job *j = b->job;
    const lt_view *view = &j->call->inputs[0];
    int axis = j->product->axes - 1;
    int64_t stride = j->product->axis[axis].stride, size = j->call->node->inputs[0]->shape.dims[axis];
    int64_t joined = j->depth.joined_taps, step = stride * view->stride[axis], bytes = view->stride[axis + 1];
    bool together = line && (joined == 1 || view->stride[axis] == j->product->inputs * bytes);
    const float **table = b->tables.sources;
    for (int64_t end = entry + count; entry < end;) {
        int64_t last = together && x >= 0 ? x + lt_view_unbroken(view, axis, x, size - x) - joined : x - 1;
        if (x > last) {
            table[entry] = patch_segment(j, line, x, b->tables.patches + (joined > 1 ? entry * j->depth.length : 0));
            entry++;
            x += stride;
            continue;
        }
        int64_t offset = lt_view_offset(view, axis, x) + channel * bytes;
        for (; entry < end && x <= last; entry++, x += stride, offset += step)
            table[entry] = (const float *)(line + offset);
    }
}

/* Fills the source table with pointers to input channel `channel`. */
static void point_at_sources(const block *b, const chunk *c, int64_t channel) {
    const job *j = b->job;
    int x = j->product->axes - 1;
    lt_region taps = {.rank = x + 1};
    for (int i = 0; i <= x; i++)
        taps.hi[i] = i == x && j->depth.joined_taps > 1 ? 1 : j->product->axis[i].taps;
    int64_t index[LT_MAX_RANK], first_tap[LT_MAX_RANK] = {0}, tap[LT_MAX_RANK];
    if (c->first_segment > 0)
        lt_region_seek(&taps, taps.rank, c->first_segment, first_tap);
    memcpy(index, b->index, sizeof index);
    for (int64_t row = 0, count; row < b->rows; row += count, next_line(b, index)) {
        count = rows_in_line(b, index, row);
        const char *line = NULL;
        memcpy(tap, first_tap, sizeof tap);
        for (int64_t segment = 0; segment < c->segments; segment++, lt_region_next(&taps, taps.rank, tap)) {
            if (segment == 0 || tap[x] == 0)
                line = lt_source_line(j->product, j->call, &j->need, index, tap);
            point_along_line(b, line, lt_product_source(&j->product->axis[x], index[x], tap[x]), channel,
                             segment * b->tables.stride + row, count);
        }
    }
    for (int64_t segment = 0; segment < c->segments; segment++)
        for (int64_t row = b->rows; row < lt_tiled_rows(b->rows); row++)
            b->tables.sources[segment * b->tables.stride + row] = lt_zeros;
}

/* Joins the widened segments of each row, from `offset` on, into one. */
static void widen_sources(const block *b, const chunk *c, int64_t offset) {
    const tables *t = &b->tables;
    for (int64_t segment = 0; segment < c->segments; segment++)
        LT_TABLE_FOR(lt_convert_kernels, b->job->call->machine->isa)
            ->widen_rows(b->job->product->input_type, (const void *const *)t->sources + segment * t->stride,
                         lt_tiled_rows(b->rows), offset, c->length, t->widened_sources + segment * c->length,
                         t->widened_rows[1] - t->widened_rows[0]);
}

/* The first chunk adds the residual, the others add to its sums, and the last applies the activation. */
static lt_gemm gemm_of(const block *b, const chunk *c, bool first, bool last) {
    const job *j = b->job;
    const tables *t = &b->tables;
    float *const *sums = j->depth.stages_sums ? t->staged_sums : t->outputs;
    lt_gemm gemm = {.rows = b->rows,
                    .sources = t->sources,
                    .segments = c->segments,
                    .table_stride = t->stride,
                    .length = j->depth.pairs ? c->length / 2 : c->length,
                    .outputs = last ? t->outputs : sums,
                    .addends = first ? t->residuals : (const float *const *)sums,
                    .addend_type = first ? j->product->residual_type : LT_F32};
    if (last) {
        gemm.activation = j->product->epilogue->activation;
        gemm.output_type = lt_narrowing_of(j->call);
    }
    if (j->depth.widens_sources) {
        gemm.sources = t->widened_rows;
        gemm.length *= gemm.segments;
        gemm.segments = 1;
    }
    return gemm;
}

/* Takes the next columns of the weights, at `rows` of their depth. */
static void aim_at_weights(const block *b, lt_gemm *gemm, int64_t column, lt_panel_rows rows) {
    const job *j = b->job;
    int64_t end = j->depth.widens_weights ? lt_min(b->end_column, column + LT_WIDENED_COLUMNS) : b->end_column;
    gemm->weights = lt_product_weights(j->product, j->call, b->index, column, end);
    if (j->depth.widens_weights) {
        lt_panels kept = gemm->weights;
        gemm->weights =
            lt_widen_panels(j->product, j->call->machine->isa, &kept, column, rows, b->tables.widened_weights);
        if (end < b->end_column) /* the same rows of the next columns come first */
            gemm->weights.awaited = (const char *)(kept.data + lt_ceil_div(kept.columns, LT_PANEL) * kept.stride) +
                                    lt_panel_offset(rows.format, rows.first);
        return;
    }
    int64_t row_floats = j->depth.pairs ? LT_PANEL / 2 : LT_PANEL;
    gemm->upcoming =
        gemm->weights.data + (rows.first + rows.count < rows.depth ? rows.first + rows.count : 0) * row_floats;
    gemm->weights.data += rows.first * row_floats;
}

static void multiply_chunk(const block *b, const chunk *c) {
    const job *j = b->job;
    const lt_product *product = j->product;
    lt_panel_rows rows = {.format = lt_panel_format_of(product->weight_type, false),
                          .depth = j->depth.segments * j->depth.length,
                          .first = c->first_segment * j->depth.length + c->start,
                          .count = c->segments * c->length};
    bool last = rows.first + rows.count == rows.depth;
    lt_gemm gemm = gemm_of(b, c, rows.first == 0, last);

    /* Groups share one table for as long as the padding, too, can be reached by an offset. */
    int64_t table_channel = -LT_ZERO_FLOATS - 1, widened_channel = -1;
    for (int64_t column = b->first_column; column < b->end_column; column += gemm.weights.columns) {
        aim_at_weights(b, &gemm, column, rows);
        int64_t channel = column / product->outputs * product->inputs + c->start;
        if (channel + c->length > table_channel + LT_ZERO_FLOATS)
            point_at_sources(b, c, table_channel = channel);
        if (!j->depth.widens_sources)
            gemm.source_offset = j->depth.pairs ? (channel - table_channel) / 2 : channel - table_channel;
        else if (channel != widened_channel)
            widen_sources(b, c, (widened_channel = channel) - table_channel);
        gemm.output_offset = column;
        gemm.bias = last ? lt_epilogue_bias(product->epilogue, j->call, column) : NULL;
        j->multiply(&gemm);
    }
}

static tables tables_of(const job *j, int thread, int64_t first_column) {
    tables t = {.stride = table_stride(&j->depth, j->items.rows)};
    t.outputs = (float **)((char *)j->call->scratch + thread * j->thread_bytes);
    t.residuals = j->product->epilogue->residual ? (const float **)t.outputs + t.stride : NULL;
    t.sources = (const float **)t.outputs + 2 * t.stride;
    t.patches = (float *)(t.sources + j->depth.chunk_segments * t.stride);
    staging s = staging_of(&j->depth, t.stride, j->items.columns);
    t.widened_rows = (const float **)((char *)t.outputs + table_bytes(&j->depth, t.stride));
    t.staged_sums = s.tables ? (float **)t.widened_rows + t.stride : NULL;
    t.widened_weights = (float *)t.widened_rows + s.tables;
    t.widened_sources = t.widened_weights + s.weights;
    float *sums = t.widened_sources + t.stride * s.source_row;
    for (int64_t row = 0; s.tables && row < t.stride; row++) {
        t.widened_rows[row] = t.widened_sources + row * s.source_row;
        t.staged_sums[row] = sums + row * s.sum_row - first_column;
    }
    return t;
}

static void run_item(void *context, int64_t item, int thread) {
    const job *j = context;
    const item_cut *items = &j->items;
    const lt_region *region = &j->call->region;
    int axes = j->product->axes;
    int64_t blocks = items->row_blocks * items->column_blocks, number = item % blocks;
    int64_t first_row =
        (items->by_rows ? number / items->column_blocks : number % items->row_blocks) * items->block_rows;
    int64_t column_block = items->by_rows ? number % items->column_blocks : number / items->row_blocks;
    block b = {.job = j, .rows = lt_min(items->block_rows, items->rows - first_row)};
    b.first_column = region->lo[axes] + column_block * items->block_columns;
    b.tables = tables_of(j, thread, b.first_column);
    b.end_column = lt_min(b.first_column + items->block_columns, region->hi[axes]);
    lt_region_seek(region, axes, item / blocks * items->rows + first_row, b.index);

    point_at_rows(&b, &j->call->output, b.tables.outputs);
    if (b.tables.residuals)
        point_at_rows(&b, &j->call->inputs[j->product->epilogue->residual], (float **)b.tables.residuals);
    const depth_cut *depth = &j->depth;
    for (chunk c = {0}; c.first_segment < depth->segments; c.first_segment += c.segments) {
        c.segments = lt_min(depth->chunk_segments, depth->segments - c.first_segment);
        c.start = 0;
        do {
            c.length = lt_min(depth->chunk_length, depth->length - c.start);
            multiply_chunk(&b, &c);
        } while ((c.start += c.length) < depth->length);
    }
}

void lt_direct_run(const lt_product *product, const lt_call *call) {
    lt_shape extent = lt_region_extent(&call->region);
    job j = {.product = product,
             .call = call,
             .depth = cut_depth(product, call->machine->isa),
             .items = measure_items(product, &extent)};
    const lt_gemm_kernels *kernels = LT_TABLE_FOR(lt_gemm_kernels, call->machine->isa);
    j.multiply = j.depth.pairs    ? *LT_TABLE_FOR(lt_multiply_pairs, call->machine->isa)
                 : j.depth.narrow ? kernels->multiply_narrow
                                  : kernels->multiply;
    lt_product_needs(product, call->node, &call->region, 0, &j.need);
    int threads = lt_call_threads(call->machine, work_seconds(product, &j.depth, &j.items, call->machine));
    cut_items(&j.items, most_block_rows(&j.depth), threads);
    j.thread_bytes = thread_bytes(&j.depth, &j.items);
    lt_parallel_for(threads > 1 ? call->threads : NULL, item_count(&j.items), run_item, &j);
}

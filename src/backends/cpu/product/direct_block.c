#include "backends/cpu/product/direct_block.h"

#include <string.h>

#include "backends/cpu/conv/winograd/filters.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/product/panels.h"

/* A block goes through the depth in chunks, such that a chunk of its rows stays in the second-level cache. */
#define CHUNK_DEPTH LT_NARROW_DEPTH
#define WIDENED_DEPTH 256
#define RESTORED_DEPTH 64
#define CHUNK_SEGMENTS 64

/* With fewer input channels than this, the taps along a line are joined into one segment. */
#define FEW_CHANNELS 16

/* With at most this many outputs, vectors run along the depth if its segments are long enough. */
#define FEW_OUTPUTS 4
#define LONG_SEGMENT 16

/* The scratch of one thread. */
typedef struct tables {
    int64_t stride;
    float **outputs;
    const float **residuals;
    const float **sources; /* [chunk_segments][stride] */

    /* Copies of the joined segments that cross the input's edge, or the point where its ring wraps. */
    float *patches;

    /* The remaining members are used only with 16-bit tensors. */
    const float **widened_rows;
    float **staged_sums;
    float *widened_sources, *widened_weights;
} tables;

typedef struct worker {
    const lt_direct *job;
    lt_direct_block block;
    tables tables;
} worker;

/* A chunk of the depth: some whole segments, or a part of one. */
typedef struct chunk {
    int64_t first_segment, segments, start, length;
} chunk;

static void cut_chunks(lt_depth_blocking *cut, const lt_product *product, int64_t deepest) {
    cut->chunk_length = cut->length;
    cut->chunk_segments = 1;
    if (cut->length > deepest) {
        cut->chunk_length = lt_part_size(cut->length, lt_ceil_div(cut->length, deepest), LT_PANEL);
    } else if (cut->segments > 1) {
        int64_t most = lt_min(CHUNK_SEGMENTS, deepest / lt_max(cut->length, 1));
        cut->chunk_segments = lt_part_size(cut->segments, lt_ceil_div(cut->segments, most), 1);
    }
    cut->stages_sums =
        product->output_type != LT_F32 && (cut->chunk_length < cut->length || cut->chunk_segments < cut->segments);
}

lt_depth_blocking lt_block_depth(const lt_product *product, const lt_hardware *hardware) {
    const lt_product_axis *x = &product->axis[product->axes - 1];
    bool joins = product->groups == 1 && product->inputs < FEW_CHANNELS && x->dilation == 1 &&
                 x->taps * product->inputs <= CHUNK_DEPTH;
    lt_depth_blocking cut = {.joined_taps = joins ? x->taps : 1,
                             .segments = joins ? product->taps / x->taps : product->taps};
    cut.length = cut.joined_taps * product->inputs;
    cut.narrow = product->outputs <= FEW_OUTPUTS && cut.length >= LONG_SEGMENT;
    cut.pairs = product->input_type == LT_BF16 && product->weight_type == LT_BF16 && product->inputs % 2 == 0 &&
                !cut.narrow && hardware->multiplies_pairs;
    cut.widens_sources = product->input_type != LT_F32 && !cut.pairs;
    cut.widens_weights = product->weight_type != LT_F32 && !cut.pairs;
    int64_t deepest = cut.pairs ? 2 * CHUNK_DEPTH : CHUNK_DEPTH;
    if (cut.widens_sources || cut.widens_weights) /* A segment of joined taps must not be split. */
        deepest = lt_max(WIDENED_DEPTH, joins ? cut.length : 0);
    cut_chunks(&cut, product, deepest);
    return cut;
}

lt_depth_blocking lt_block_restored_depth(const lt_winograd *winograd) {
    const lt_product *product = winograd->product;
    lt_depth_blocking cut = {.joined_taps = 1,
                             .segments = product->taps,
                             .length = product->inputs,
                             .widens_sources = product->input_type != LT_F32,
                             .widens_weights = true,
                             .packed_for = winograd};
    cut_chunks(&cut, product, RESTORED_DEPTH);
    return cut;
}

lt_depth_blocking lt_block_no_depth(void) {
    return (lt_depth_blocking){.joined_taps = 1, .segments = 1, .chunk_segments = 1};
}

static int64_t table_stride(lt_direct_capacity capacity) {
    return capacity.rows + LT_TILE_ROWS - 1;
}

static int64_t table_bytes(const lt_depth_blocking *depth, int64_t stride) {
    int64_t patch_floats = depth->joined_taps > 1 ? depth->chunk_segments * depth->length : 0;
    int64_t row_bytes = (2 + depth->chunk_segments) * (int64_t)sizeof(float *) + patch_floats * (int64_t)sizeof(float);
    return lt_round_up(stride * row_bytes, LT_ALIGNMENT);
}

/* The sizes, in floats, of the scratch for 16-bit tensors. That scratch follows the tables. */
typedef struct staging {
    int64_t tables, source_row, weights, sum_row;
} staging;

static staging staging_of(const lt_depth_blocking *depth, int64_t stride, int64_t columns) {
    int64_t terms = depth->chunk_segments * depth->chunk_length;
    int64_t widened_columns = lt_min(columns, LT_WIDENED_COLUMNS) + (depth->packed_for ? LT_PANEL : 0);
    bool has_tables = depth->widens_sources || depth->stages_sums;
    return (staging){has_tables ? lt_round_up(2 * stride * (int64_t)sizeof(void *) / (int64_t)sizeof(float), LT_PANEL)
                                : 0,
                     depth->widens_sources ? lt_odd_cache_lines(terms) : 0,
                     depth->widens_weights ? lt_widened_floats(terms, widened_columns) : 0,
                     depth->stages_sums ? lt_odd_cache_lines(columns) : 0};
}

int64_t lt_direct_scratch_bytes(const lt_depth_blocking *depth, lt_direct_capacity capacity) {
    int64_t stride = table_stride(capacity);
    staging s = staging_of(depth, stride, capacity.columns);
    return table_bytes(depth, stride) +
           (s.tables + s.weights + stride * (s.source_row + s.sum_row)) * (int64_t)sizeof(float);
}

/* Advances `index` to the block's row `row`, which starts a new line. Returns the number of the block's rows in that
 * line. */
static int64_t next_line(const worker *w, int64_t row, int64_t *index) {
    const lt_region *region = &w->job->call->region;
    int x = w->job->product->axes - 1;
    if (row == 0 || w->block.scattered) {
        memcpy(index, w->block.indices[row].at, (size_t)(x + 1) * sizeof *index);
    } else {
        index[x] = region->lo[x];
        lt_region_next(region, x, index);
    }
    return w->block.scattered ? 1 : lt_min(w->block.rows - row, region->hi[x] - index[x]);
}

static void point_at_rows(const worker *w, const lt_view *view, float **table) {
    int64_t index[LT_MAX_RANK];
    for (int64_t row = 0, count; row < w->block.rows; row += count) {
        count = next_line(w, row, index);
        lt_point_along_row(view, index, 1, count, table + row);
    }
}

/* Returns a contiguous copy of a segment that starts at `x` and is not contiguous in the input, or zeros if the segment
 * is all padding. */
static const float *patch_segment(const lt_direct *j, const char *line, int64_t x, float *patch) {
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

/* Fills `count` entries of the source table from `entry` on. Their segments start at `x`, and lie a stride apart. */
static void point_along_line(const worker *w, const char *line, int64_t x, int64_t channel, int64_t entry,
                             int64_t count) {
    const lt_direct *j = w->job;
    const lt_view *view = &j->call->inputs[0];
    int axis = j->product->axes - 1;
    int64_t stride = j->product->axis[axis].stride, size = j->call->node->inputs[0]->shape.dims[axis];
    int64_t joined = j->depth.joined_taps, step = stride * view->stride[axis], bytes = view->stride[axis + 1];
    bool together = line && (joined == 1 || view->stride[axis] == j->product->inputs * bytes);
    const float **table = w->tables.sources;
    for (int64_t end = entry + count; entry < end;) {
        int64_t last = together && x >= 0 ? x + lt_view_unbroken(view, axis, x, size - x) - joined : x - 1;
        if (x > last) {
            table[entry] = patch_segment(j, line, x, w->tables.patches + (joined > 1 ? entry * j->depth.length : 0));
            entry++;
            x += stride;
            continue;
        }
        int64_t run = end - entry;
        if (x + (run - 1) * stride > last)
            run = (last - x) / stride + 1;
        lt_point_evenly(line + lt_view_offset(view, axis, x) + channel * bytes, step, run, table + entry);
        entry += run;
        x += run * stride;
    }
}

/* Fills the source table with pointers to input channel `channel`. */
static void point_at_sources(const worker *w, const chunk *c, int64_t channel) {
    const lt_direct *j = w->job;
    int x = j->product->axes - 1;
    lt_region taps = {.rank = x + 1};
    for (int i = 0; i <= x; i++)
        taps.hi[i] = i == x && j->depth.joined_taps > 1 ? 1 : j->product->axis[i].taps;
    int64_t index[LT_MAX_RANK], first_tap[LT_MAX_RANK] = {0}, tap[LT_MAX_RANK];
    if (c->first_segment > 0)
        lt_region_seek(&taps, taps.rank, c->first_segment, first_tap);
    for (int64_t row = 0, count; row < w->block.rows; row += count) {
        count = next_line(w, row, index);
        const char *line = NULL;
        memcpy(tap, first_tap, sizeof tap);
        for (int64_t segment = 0; segment < c->segments; segment++, lt_region_next(&taps, taps.rank, tap)) {
            if (segment == 0 || tap[x] == 0)
                line = lt_source_line(j->product, j->call, &j->need, index, tap);
            point_along_line(w, line, lt_product_source(&j->product->axis[x], index[x], tap[x]), channel,
                             segment * w->tables.stride + row, count);
        }
    }
    for (int64_t segment = 0; segment < c->segments; segment++)
        for (int64_t row = w->block.rows; row < lt_tiled_rows(w->block.rows); row++)
            w->tables.sources[segment * w->tables.stride + row] = lt_zeros;
}

/* Widens the chunk's segments from `offset` on, and joins those of each row into a single segment. */
static void widen_sources(const worker *w, const chunk *c, int64_t offset) {
    const tables *t = &w->tables;
    for (int64_t segment = 0; segment < c->segments; segment++)
        LT_TABLE_FOR(lt_convert_kernels, w->job->call->machine->hardware.isa)
            ->widen_rows(w->job->product->input_type, (const void *const *)t->sources + segment * t->stride,
                         lt_tiled_rows(w->block.rows), offset, c->length, t->widened_sources + segment * c->length,
                         t->widened_rows[1] - t->widened_rows[0]);
}

/* The first chunk adds the residual, the others add to its sums, and the last applies the activation. */
static lt_gemm gemm_of(const worker *w, const chunk *c, bool first, bool last) {
    const lt_direct *j = w->job;
    const tables *t = &w->tables;
    float *const *sums = j->depth.stages_sums ? t->staged_sums : t->outputs;
    lt_gemm gemm = {.rows = w->block.rows,
                    .sources = t->sources,
                    .segments = c->segments,
                    .table_stride = t->stride,
                    .length = j->depth.pairs ? c->length / 2 : c->length,
                    .outputs = last ? t->outputs : sums,
                    .addends = first ? t->residuals : (const float *const *)sums,
                    .addend_type = first ? j->product->residual_type : LT_F32};
    if (last) {
        gemm.activation = lt_tile_activation(j->product);
        gemm.output_type = lt_narrowing_of(j->call);
    }
    if (j->depth.widens_sources) {
        gemm.sources = t->widened_rows;
        gemm.length *= gemm.segments;
        gemm.segments = 1;
    }
    return gemm;
}

/* Points `gemm` at the given rows of the weights, for as many columns from `column` on as a kernel can take. */
static void select_weights(const worker *w, lt_gemm *gemm, int64_t column, lt_panel_rows rows) {
    const lt_direct *j = w->job;
    int64_t end =
        j->depth.widens_weights ? lt_min(w->block.end_column, column + LT_WIDENED_COLUMNS) : w->block.end_column;
    gemm->weights = lt_product_weights(j->product, j->call, w->block.indices->at, column, end);
    lt_isa isa = j->call->machine->hardware.isa;
    if (j->depth.packed_for) {
        gemm->weights =
            lt_restore_filters(j->depth.packed_for, isa, &gemm->weights, column, &rows, w->tables.widened_weights);
        return;
    }
    if (j->depth.widens_weights) {
        lt_panels kept = gemm->weights;
        gemm->weights = lt_widen_panels(j->product, isa, &kept, column, rows, w->tables.widened_weights);
        if (end < w->block.end_column) /* The same rows of the next columns are needed first. */
            gemm->weights.prefetch = (const char *)(kept.data + lt_ceil_div(kept.columns, LT_PANEL) * kept.stride) +
                                     lt_panel_offset(rows.format, rows.first);
        return;
    }
    int64_t row_floats = j->depth.pairs ? LT_PANEL / 2 : LT_PANEL;
    gemm->upcoming =
        gemm->weights.data + (rows.first + rows.count < rows.depth ? rows.first + rows.count : 0) * row_floats;
    gemm->weights.data += rows.first * row_floats;
}

static void multiply_chunk(const worker *w, const chunk *c) {
    const lt_direct *j = w->job;
    const lt_product *product = j->product;
    lt_panel_rows rows = {.format = lt_panel_format_of(product->weight_type, false),
                          .depth = j->depth.segments * j->depth.length,
                          .first = c->first_segment * j->depth.length + c->start,
                          .count = c->segments * c->length};
    bool last = rows.first + rows.count == rows.depth;
    lt_gemm gemm = gemm_of(w, c, rows.first == 0, last);

    /* The next group can use the same table with an offset, as long as that offset keeps the padding's pointers inside
     * lt_zeros. */
    int64_t table_channel = -LT_ZERO_FLOATS - 1, widened_channel = -1;
    for (int64_t column = w->block.first_column; column < w->block.end_column; column += gemm.weights.columns) {
        select_weights(w, &gemm, column, rows);
        int64_t channel = column / product->outputs * product->inputs + c->start;
        if (channel + c->length > table_channel + LT_ZERO_FLOATS)
            point_at_sources(w, c, table_channel = channel);
        if (!j->depth.widens_sources)
            gemm.source_offset = j->depth.pairs ? (channel - table_channel) / 2 : channel - table_channel;
        else if (channel != widened_channel)
            widen_sources(w, c, (widened_channel = channel) - table_channel);
        gemm.output_offset = column;
        gemm.bias = last ? lt_epilogue_bias(product->epilogue, j->call, column) : NULL;
        j->multiply(&gemm);
    }
}

static tables tables_of(const lt_direct *j, void *scratch, int64_t first_column) {
    tables t = {.stride = table_stride(j->capacity)};
    t.outputs = scratch;
    t.residuals = j->product->epilogue->residual ? (const float **)t.outputs + t.stride : NULL;
    t.sources = (const float **)t.outputs + 2 * t.stride;
    t.patches = (float *)(t.sources + j->depth.chunk_segments * t.stride);
    staging s = staging_of(&j->depth, t.stride, j->capacity.columns);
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

void lt_direct_block_run(const lt_direct *direct, const lt_direct_block *block, void *scratch) {
    worker w = {direct, *block, tables_of(direct, scratch, block->first_column)};
    point_at_rows(&w, &direct->call->output, w.tables.outputs);
    if (w.tables.residuals)
        point_at_rows(&w, &direct->call->inputs[direct->product->epilogue->residual], (float **)w.tables.residuals);
    const lt_depth_blocking *depth = &direct->depth;
    for (chunk c = {0}; c.first_segment < depth->segments; c.first_segment += c.segments) {
        c.segments = lt_min(depth->chunk_segments, depth->segments - c.first_segment);
        c.start = 0;
        do {
            c.length = lt_min(depth->chunk_length, depth->length - c.start);
            multiply_chunk(&w, &c);
        } while ((c.start += c.length) < depth->length);
    }
    lt_activate_block(direct->product, direct->call, w.tables.outputs, block->rows, block->first_column,
                      block->end_column);
}

void lt_direct_open(lt_direct *direct, const lt_product *product, const lt_call *call, const lt_depth_blocking *depth,
                    lt_direct_capacity capacity) {
    const lt_gemm_kernels *kernels = LT_TABLE_FOR(lt_gemm_kernels, call->machine->hardware.isa);
    *direct = (lt_direct){.product = product, .call = call, .depth = *depth, .capacity = capacity};
    direct->multiply = depth->pairs    ? *LT_TABLE_FOR(lt_multiply_pairs, call->machine->hardware.isa)
                       : depth->narrow ? kernels->multiply_narrow
                                       : kernels->multiply;
    lt_product_needs(product, call->node, &call->region, 0, &direct->need);
}

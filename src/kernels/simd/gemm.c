/* One register tile of LT_TILE_ROWS rows serves every product. It is as wide as the registers allow: 16 columns with
 * AVX2 (12 registers of sums) and NEON (24), and 64 with AVX-512 (24). */
#include "kernels/gemm.h"

#include <stddef.h>

#include "kernels/simd/activation.h"

#define TILE_VECTORS (VEC_REGISTERS == 32 || VEC_LANES == 1 ? 4 : 2)
#define TILE_COLUMNS ((int64_t)TILE_VECTORS * VEC_LANES)
#define TILE_SUMS (LT_TILE_ROWS * TILE_VECTORS)
#define PANEL_VECTORS (VEC_LANES == 1 ? TILE_VECTORS : LT_PANEL / VEC_LANES) /* of a tile within one panel */
#define DEPTH_UNROLL 4

/* Weights this small stay in the second-level cache, so rows can be finished one tile after another. */
#define CACHED_WEIGHT_FLOATS (16 * LT_KIB)

/* Calls `function` with the tile's rows and vectors as constants, after its other arguments. */
#define WITH_VECTORS(function, most, columns, ...)                                                                     \
    ((columns) <= VEC_LANES       ? function(__VA_ARGS__, 1)                                                           \
     : (columns) <= 2 * VEC_LANES ? function(__VA_ARGS__, most < 2 ? most : 2)                                         \
     : (columns) <= 3 * VEC_LANES ? function(__VA_ARGS__, most < 3 ? most : 3)                                         \
                                  : function(__VA_ARGS__, most))
#define WITH_TILE_SIZE(function, most, rows, columns, ...)                                                             \
    ((rows) == LT_TILE_ROWS ? WITH_VECTORS(function, most, columns, __VA_ARGS__, LT_TILE_ROWS)                         \
                            : WITH_VECTORS(function, most, columns, __VA_ARGS__, LT_SHORT_TILE_ROWS))

/* Walks through memory that will be needed soon, a little with every few multiplications. It may run past the end, so
 * it is an integer and not a pointer. */
typedef struct lookahead {
    uintptr_t at, step;
} lookahead;

/* A tile's place in its weights. */
typedef struct weight_cursor {
    const float *at;
    int64_t vector_stride;
} weight_cursor;

VEC_INLINE weight_cursor weights_from(const lt_panels *panels, int64_t column) {
    return (weight_cursor){panels->data + column / LT_PANEL * panels->stride + column % LT_PANEL,
                           VEC_LANES < LT_PANEL ? VEC_LANES : panels->stride};
}

/* Spreads the prefetching of one panel over the tiles of `rows` rows. */
VEC_INLINE uintptr_t lookahead_step(int64_t rows) {
    uint32_t tiles = (uint32_t)lt_ceil_div(rows, LT_TILE_ROWS);
    return (DEPTH_UNROLL * LT_PANEL * (uint32_t)sizeof(float) + tiles - 1) / tiles;
}

VEC_INLINE void clear(vec *sums, int count) {
    VEC_UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = vec_zero();
}

VEC_INLINE void add_outer_product(vec *sums, const float *const *sources, int64_t k, weight_cursor *weights, int rows,
                                  int vectors) {
    vec factors[TILE_VECTORS];
    VEC_UNROLL
    for (int v = 0; v < vectors; v++)
        factors[v] = vec_load(weights->at + v * weights->vector_stride);
    weights->at += LT_PANEL;
    VEC_UNROLL
    for (int r = 0; r < rows; r++) {
        vec value = vec_set(sources[r][k]);
        VEC_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r * vectors + v] = vec_accumulate(sums[r * vectors + v], value, factors[v]);
    }
}

VEC_INLINE void accumulate(vec *sums, const float *const *sources, int64_t k, int64_t end, weight_cursor *weights,
                           lookahead *ahead, int rows, int vectors) {
    for (; k + DEPTH_UNROLL <= end; k += DEPTH_UNROLL) {
        VEC_UNROLL
        for (int v = 0; v < vectors; v += LT_PANEL / VEC_LANES) // NOLINTNEXTLINE(performance-no-int-to-ptr)
            __builtin_prefetch((const void *)(ahead->at + v * weights->vector_stride * sizeof(float)), 0, 2);
        ahead->at += ahead->step;
        VEC_UNROLL
        for (int i = 0; i < DEPTH_UNROLL; i++)
            add_outer_product(sums, sources, k + i, weights, rows, vectors);
    }
    for (; k < end; k++)
        add_outer_product(sums, sources, k, weights, rows, vectors);
}

/* For a tile that hangs over the last row or column. */
static void finish_ragged(const lt_gemm *gemm, const vec *sums, int64_t row, int64_t column, int rows, int vectors) {
    rows = (int)lt_min(rows, gemm->rows - row);
    for (int v = 0; v < vectors; v++, column += VEC_LANES) {
        int64_t left = gemm->weights.columns - column, at = gemm->output_offset + column;
        vec bias = gemm->bias ? vec_load_upto(gemm->bias + column, left) : vec_zero();
        for (int r = 0; r < rows; r++) {
            vec value = vec_add(sums[r * vectors + v], bias);
            if (gemm->addends)
                value = vec_add(value, vec_load_upto(gemm->addends[row + r] + at, left));
            activate(&gemm->activation, &value, 1);
            vec_store_upto(gemm->outputs[row + r] + at, value, left);
        }
    }
}

VEC_INLINE void finish(const lt_gemm *gemm, vec *sums, int64_t row, int64_t column, int rows, int vectors) {
    if (row + rows > gemm->rows || column + (int64_t)vectors * VEC_LANES > gemm->weights.columns) {
        vec copy[TILE_SUMS];
        VEC_UNROLL
        for (int i = 0; i < rows * vectors; i++)
            copy[i] = sums[i];
        finish_ragged(gemm, copy, row, column, rows, vectors);
        return;
    }
    int64_t at = gemm->output_offset + column;
    VEC_UNROLL
    for (int64_t v = 0; v < vectors; v++) {
        vec bias = gemm->bias ? vec_load(gemm->bias + column + v * VEC_LANES) : vec_zero();
        VEC_UNROLL
        for (int64_t r = 0; r < rows; r++)
            sums[r * vectors + v] = vec_add(sums[r * vectors + v], bias);
    }
    if (gemm->addends) {
        VEC_UNROLL
        for (int64_t i = 0; i < (int64_t)rows * vectors; i++)
            sums[i] = vec_add(sums[i], vec_load(gemm->addends[row + i / vectors] + at + i % vectors * VEC_LANES));
    }
    activate(&gemm->activation, sums, rows * vectors);
    float *const *outputs = gemm->outputs + row;
    VEC_UNROLL
    for (int64_t r = 0; r < rows; r++) {
        float *output = outputs[r] + at;
        VEC_UNROLL
        for (int64_t v = 0; v < vectors; v++)
            vec_store(output + v * VEC_LANES, sums[r * vectors + v]);
    }
}

VEC_INLINE void prefetch_outputs(const lt_gemm *gemm, int64_t row, int64_t column, int rows, int vectors) {
    if (row + rows > gemm->rows)
        return;
    VEC_UNROLL
    for (int r = 0; r < rows; r++) {
        VEC_UNROLL
        for (int lane = 0; lane < vectors * VEC_LANES; lane += LT_PANEL) {
            __builtin_prefetch(gemm->outputs[row + r] + gemm->output_offset + column + lane, 1);
            if (gemm->addends)
                __builtin_prefetch(gemm->addends[row + r] + gemm->output_offset + column + lane);
        }
    }
}

VEC_INLINE void gathered_tile(const lt_gemm *gemm, int64_t row, int64_t column, lookahead *shared, int rows,
                              int vectors) {
    vec sums[TILE_SUMS];
    clear(sums, rows * vectors);
    prefetch_outputs(gemm, row, column, rows, vectors);
    weight_cursor weights = weights_from(&gemm->weights, column);
    lookahead ahead = *shared;
    const float *const *table = gemm->sources + row;
    for (int64_t left = gemm->segments; left > 0; left--, table += gemm->table_stride) {
        const float *sources[LT_TILE_ROWS];
        VEC_UNROLL
        for (int r = 0; r < rows; r++)
            sources[r] = table[r];
        accumulate(sums, sources, gemm->source_offset, gemm->source_offset + gemm->length, &weights, &ahead, rows,
                   vectors);
    }
    *shared = ahead;
    finish(gemm, sums, row, column, rows, vectors);
}

/* A line of tiles of one size: down the rows, or else along the columns. */
typedef struct strip {
    int64_t row, column, count;
    bool down;
} strip;

VEC_INLINE void gathered_tiles(const lt_gemm *gemm, strip s, lookahead *ahead, int rows, int vectors) {
    for (; s.count > 0; s.count--) {
        gathered_tile(gemm, s.row, s.column, ahead, rows, vectors);
        s.row += s.down ? rows : 0;
        s.column += s.down ? 0 : TILE_COLUMNS;
    }
}

__attribute__((noinline)) static void multiply_strip(const lt_gemm *gemm, strip s, lookahead *shared) {
    lookahead ahead = *shared;
    WITH_TILE_SIZE(gathered_tiles, TILE_VECTORS, lt_tile_rows(gemm->rows - s.row), gemm->weights.columns - s.column,
                   gemm, s, &ahead);
    *shared = ahead;
}

/* How many tiles of one size follow each other when `left` rows are left. */
static int64_t like_tiles(int64_t left) {
    if (lt_tile_rows(left) == LT_SHORT_TILE_ROWS)
        return lt_ceil_div(left, LT_SHORT_TILE_ROWS);
    int64_t tiles = left / LT_TILE_ROWS, rest = left % LT_TILE_ROWS;
    return rest > LT_SHORT_TILE_ROWS                                   ? tiles + 1
           : rest > 0 && rest + LT_TILE_ROWS <= 2 * LT_SHORT_TILE_ROWS ? tiles - 1
                                                                       : tiles;
}

static void multiply(const lt_gemm *gemm) {
    int64_t columns = gemm->weights.columns, whole = columns / TILE_COLUMNS;
    if (whole > 2 && columns * gemm->segments * gemm->length <= CACHED_WEIGHT_FLOATS) {
        lookahead idle = {(uintptr_t)gemm->weights.data, 0};
        for (int64_t row = 0; row < gemm->rows; row += lt_tile_rows(gemm->rows - row)) {
            multiply_strip(gemm, (strip){.row = row, .count = whole}, &idle);
            if (whole * TILE_COLUMNS < columns)
                multiply_strip(gemm, (strip){.row = row, .column = whole * TILE_COLUMNS, .count = 1}, &idle);
        }
        return;
    }
    lookahead ahead = {.step = lookahead_step(gemm->rows)};
    for (strip s = {.down = true}; s.column < columns; s.column += TILE_COLUMNS) {
        int64_t next = s.column + TILE_COLUMNS;
        ahead.at = (uintptr_t)(next < columns ? weights_from(&gemm->weights, next).at : gemm->upcoming);
        for (s.row = 0; s.row < gemm->rows; s.row += s.count * lt_tile_rows(gemm->rows - s.row)) {
            s.count = like_tiles(gemm->rows - s.row);
            multiply_strip(gemm, s, &ahead);
        }
    }
}

VEC_INLINE void depthwise_tile(const lt_gemm *gemm, const int64_t *offsets, int64_t row, int64_t column, int rows,
                               int vectors) {
    vec sums[TILE_SUMS];
    clear(sums, rows * vectors);
    prefetch_outputs(gemm, row, column, rows, vectors);
    const float *sources[LT_TILE_ROWS], *weights = gemm->weights.data + column;
    VEC_UNROLL
    for (int r = 0; r < rows; r++)
        sources[r] = gemm->sources[row + r] + column;
    for (const int64_t *end = offsets + gemm->length; offsets < end; offsets++, weights += LT_PANEL) {
        VEC_UNROLL
        for (int64_t v = 0; v < vectors; v++) {
            vec factor = vec_load(weights + v * VEC_LANES);
            VEC_UNROLL
            for (int64_t r = 0; r < rows; r++)
                sums[r * vectors + v] =
                    vec_fma(vec_load(sources[r] + *offsets + v * VEC_LANES), factor, sums[r * vectors + v]);
        }
    }
    finish(gemm, sums, row, column, rows, vectors);
}

static void multiply_depthwise(const lt_gemm *gemm, const int64_t *offsets) {
    for (int64_t column = 0; column < gemm->weights.columns; column += PANEL_VECTORS * VEC_LANES) {
        for (int64_t row = 0, rows; row < gemm->rows; row += rows) {
            rows = lt_tile_rows(gemm->rows - row);
            WITH_TILE_SIZE(depthwise_tile, PANEL_VECTORS, rows, gemm->weights.columns - column, gemm, offsets, row,
                           column);
        }
    }
}

VEC_INLINE void copy_spans(const lt_window_fill *fill, int64_t columns) {
    const int64_t step = fill->step, channel = fill->channel;
    for (const lt_window_span *span = fill->spans, *end = span + fill->span_count; span < end; span++) {
        const float *from = span->from + channel;
        float *to = span->to;
        for (int64_t pixel = 0, pixels = span->pixels; pixel < pixels; pixel++) {
            VEC_UNROLL
            for (int i = 0; i < LT_PANEL; i += VEC_LANES)
                vec_store(to + pixel * LT_PANEL + i, vec_load_upto(from + pixel * step + i, columns - i));
        }
    }
}

/* Fills those of the lanes from `first` on whose channels lie in the vector at `start`, and spoils those after them. */
static void spread_spans(const lt_window_fill *fill, int first, int64_t start, int64_t count) {
    const int64_t step = fill->step, inputs = fill->inputs;
    vec lanes = vec_sub(vec_load(fill->lanes + first), vec_set((float)start));
    vec_mask done = vec_lt(lanes, vec_zero());
    bool merges = vec_mask_any(done);
    for (const lt_window_span *span = fill->spans, *end = span + fill->span_count; span < end; span++) {
        for (int64_t input = 0, pixels = span->pixels; input < inputs; input++) {
            const float *from = span->from + fill->channel + start + input;
            float *to = span->to + input * LT_PANEL + first;
            for (int64_t pixel = 0; pixel < pixels; pixel++) {
                vec values = vec_permute(vec_load_part(from + pixel * step, (int)count), lanes);
                float *place = to + pixel * inputs * LT_PANEL;
                vec_store(place, merges ? vec_select(done, vec_load(place), values) : values);
            }
        }
    }
}

static void fill_window(const lt_window_fill *fill) {
    if (fill->lanes) {
        for (int first = 0; first < fill->columns; first += VEC_LANES) {
            int64_t end = (int64_t)fill->lanes[first + VEC_LANES - 1] + 1;
            for (int64_t start = (int64_t)fill->lanes[first]; start < end; start += VEC_LANES)
                spread_spans(fill, first, start, lt_min(VEC_LANES, end - start));
        }
    } else if (fill->columns == LT_PANEL) {
        copy_spans(fill, LT_PANEL);
    } else {
        copy_spans(fill, fill->columns);
    }
}

/* Tiles of one size in a batch, which follow each other by these steps. */
typedef struct plain_strip {
    const float *source;
    weight_cursor weights;
    float *output;
    int64_t count, source_step, weight_step, output_step;
} plain_strip;

VEC_INLINE void plain_tiles(const lt_gemm_batch *batch, const plain_strip *s, lookahead *shared, int rows,
                            int vectors) {
    lookahead ahead = *shared;
    const int64_t depth = batch->depth, source_row_stride = batch->source_row_stride,
                  output_row_stride = batch->output_row_stride;
    for (int64_t tile = 0; tile < s->count; tile++) {
        vec sums[TILE_SUMS];
        clear(sums, rows * vectors);
        const float *sources[LT_TILE_ROWS];
        VEC_UNROLL
        for (int r = 0; r < rows; r++)
            sources[r] = s->source + tile * s->source_step + r * source_row_stride;
        weight_cursor weights = {s->weights.at + tile * s->weight_step, s->weights.vector_stride};
        accumulate(sums, sources, 0, depth, &weights, &ahead, rows, vectors);
        float *output = s->output + tile * s->output_step;
        VEC_UNROLL
        for (int64_t i = 0; i < (int64_t)rows * vectors; i++)
            vec_store(output + i / vectors * output_row_stride + i % vectors * VEC_LANES, sums[i]);
    }
    *shared = ahead;
}

/* Goes down the rows of one product, or through all the products for one tile of rows. Returns the rows covered. */
__attribute__((noinline)) static int64_t multiply_plain_strip(const lt_gemm_batch *batch, int64_t product, int64_t row,
                                                              int64_t column, bool down, lookahead *ahead) {
    int64_t rows = lt_tile_rows(batch->rows - row), panel_floats = batch->depth * LT_PANEL;
    plain_strip s = {.source = batch->sources + product * batch->source_stride + row * batch->source_row_stride,
                     .weights = weights_from(&batch->weights, column),
                     .output =
                         batch->outputs + product * batch->output_stride + row * batch->output_row_stride + column,
                     .count = down ? like_tiles(batch->rows - row) : batch->count,
                     .source_step = down ? rows * batch->source_row_stride : batch->source_stride,
                     .weight_step = down ? 0 : panel_floats,
                     .output_step = down ? rows * batch->output_row_stride : batch->output_stride};
    s.weights.at += product * panel_floats;
    WITH_TILE_SIZE(plain_tiles, TILE_VECTORS, rows, batch->weights.columns - column, batch, &s, ahead);
    return down ? s.count * rows : rows;
}

static void multiply_batch(const lt_gemm_batch *batch) {
    int64_t columns = batch->weights.columns, panel_floats = batch->depth * LT_PANEL;
    bool down = batch->count * batch->depth * columns > CACHED_WEIGHT_FLOATS;
    lookahead ahead = {.step = down ? lookahead_step(batch->rows) : 0};
    for (int64_t product = 0; product < (down ? batch->count : 1); product++) {
        for (int64_t column = 0; column < columns; column += TILE_COLUMNS) {
            bool last = column + TILE_COLUMNS >= columns;
            const float *next = weights_from(&batch->weights, last ? 0 : column + TILE_COLUMNS).at;
            ahead.at = (uintptr_t)(next + (product + last) * panel_floats);
            for (int64_t row = 0; row < batch->rows;)
                row += multiply_plain_strip(batch, product, row, column, down, &ahead);
        }
    }
}

/* Transposes `count` floats of each row, from `at` on, to the given places in the panel. */
VEC_INLINE void fill_square(const lt_panel_fill *fill, int64_t at, float *const *places, int count, bool whole) {
    for (int first = 0; first < LT_PANEL; first += VEC_LANES) {
        vec square[VEC_LANES];
        VEC_UNROLL
        for (int i = 0; i < VEC_LANES; i++) {
            if (whole)
                square[i] = vec_load(fill->rows[first + i] + at);
            else
                square[i] = first + i < fill->columns ? vec_load_part(fill->rows[first + i] + at, count) : vec_zero();
        }
        vec_transpose(square);
        VEC_UNROLL
        for (int i = 0; i < VEC_LANES; i++)
            if (whole || i < count)
                vec_store(places[i] + first, square[i]);
    }
}

static void fill_panel(const lt_panel_fill *fill) {
    int64_t total = fill->channels * fill->taps, tap = 0;
    float *channel = fill->panel;
    for (int64_t at = 0; at < total; at += VEC_LANES) {
        int count = (int)lt_min(VEC_LANES, total - at);
        float *places[VEC_LANES] = {NULL};
        for (int i = 0; i < count; i++) {
            places[i] = channel + tap * fill->tap_stride;
            if (++tap == fill->taps) {
                tap = 0;
                channel += LT_PANEL;
            }
        }
        if (count == VEC_LANES && fill->columns == LT_PANEL)
            fill_square(fill, at, places, VEC_LANES, true);
        else
            fill_square(fill, at, places, count, false);
    }
}

const lt_gemm_kernels LT_THIS_ISA(lt_gemm_kernels) = {multiply, multiply_depthwise, fill_window, multiply_batch,
                                                      fill_panel};

/* Products of rows with panels, and the packing of panels. */
#include "backends/cpu/kernels/gemm.h"

#include "backends/cpu/kernels/simd/gathered.h"

#define NARROW_COLUMNS (VEC_LANES > 1 ? 2 : 1)

VEC_INLINE vec_mask is_first_lane(void) {
    return vec_lt(vec_zero(), vec_load_part(&(const float){1}, 1));
}

VEC_INLINE void add_dots(vec *sums, const float *const *sources, int64_t at, const float *weights, int64_t lanes,
                         int rows, int columns) {
    vec factors[NARROW_COLUMNS];
    VEC_UNROLL
    for (int c = 0; c < columns; c++)
        factors[c] = vec_load_upto(weights + c * LT_NARROW_DEPTH, lanes);
    VEC_UNROLL
    for (int r = 0; r < rows; r++) {
        vec values = vec_load_upto(sources[r] + at, lanes);
        VEC_UNROLL
        for (int c = 0; c < columns; c++)
            sums[r * columns + c] = vec_accumulate(sums[r * columns + c], values, factors[c]);
    }
}

/* Dot products of a tile's rows with `columns` rows of `weights`, a vector of the depth at a time. */
VEC_INLINE void narrow_tile(const lt_gemm *gemm, const float *weights, int64_t row, int rows, int columns) {
    vec sums[LT_TILE_ROWS * NARROW_COLUMNS], results[LT_TILE_ROWS];
    clear(sums, rows * columns);
    int64_t length = gemm->length, whole = length / VEC_LANES * VEC_LANES;
    for (int64_t segment = 0; segment < gemm->segments; segment++, weights += length) {
        const float *const *sources = gemm->sources + segment * gemm->table_stride + row;
        for (int64_t k = 0; k < whole; k += VEC_LANES)
            add_dots(sums, sources, gemm->source_offset + k, weights + k, VEC_LANES, rows, columns);
        if (whole < length)
            add_dots(sums, sources, gemm->source_offset + whole, weights + whole, length - whole, rows, columns);
    }
    VEC_UNROLL
    for (int r = 0; r < rows; r++) {
        results[r] = vec_set(vec_sum_lanes(sums[r * columns]));
        if (columns > 1)
            results[r] = vec_select(is_first_lane(), results[r], vec_set(vec_sum_lanes(sums[r * columns + 1])));
    }
    finish(gemm, results, row, 0, rows, 1);
}

static void multiply_narrow(const lt_gemm *gemm) {
    float weights[NARROW_COLUMNS * LT_NARROW_DEPTH];
    lt_gemm part = *gemm;
    for (int64_t column = 0; column < gemm->weights.columns; column += NARROW_COLUMNS) {
        part.weights.columns = lt_min(NARROW_COLUMNS, gemm->weights.columns - column);
        part.output_offset = gemm->output_offset + column;
        part.bias = gemm->bias ? gemm->bias + column : NULL;
        for (int64_t k = 0; k < gemm->segments * gemm->length; k++)
            for (int i = 0; i < NARROW_COLUMNS; i++)
                weights[i * LT_NARROW_DEPTH + k] = gemm->weights.data[k * LT_PANEL + column + i];
        for (int64_t row = 0, rows; row < gemm->rows; row += rows) {
            rows = lt_tile_rows(gemm->rows - row);
            WITH_TILE_SIZE(narrow_tile, NARROW_COLUMNS, rows, part.weights.columns * VEC_LANES, &part, weights, row);
        }
    }
}

/* A line of register tiles of one size. It runs down the rows of one product if `down` is true, and otherwise through
 * the products. */
typedef struct plain_strip {
    int64_t product, row, column, count;
    bool down;
} plain_strip;

VEC_INLINE void plain_tiles(const lt_gemm_batch *given, plain_strip s, lookahead *shared, int rows, int vectors) {
    const lt_gemm_batch batch = *given; /* The stores cannot alias this copy. */
    lookahead ahead = *shared;
    const weight_cursor first = weights_from(&batch.weights, s.column);
    for (; s.count > 0; s.count--, s.row += s.down ? rows : 0, s.product += !s.down) {
        vec sums[TILE_SUMS];
        clear(sums, rows * vectors);
        weight_cursor weights = {first.at + s.product * batch.segments * batch.length * LT_PANEL, first.vector_stride};
        const float *const *table = batch.sources + s.row;
        int64_t start = s.product * batch.source_stride, left = batch.segments;
        do {
            const float *sources[LT_TILE_ROWS];
            VEC_UNROLL
            for (int r = 0; r < rows; r++)
                sources[r] = table[r];
            accumulate(sums, sources, start, start + batch.length, &weights, &ahead, rows, vectors);
            table += batch.table_stride;
        } while (--left > 0);
        VEC_UNROLL
        for (int64_t r = 0; r < rows; r++) {
            float *output = batch.outputs[s.row + r] + s.product * batch.output_stride + s.column;
            VEC_UNROLL
            for (int64_t v = 0; v < vectors; v++)
                vec_store(output + v * VEC_LANES, sums[r * vectors + v]);
        }
    }
    *shared = ahead;
}

/* Returns the number of rows that the strip covers. */
__attribute__((noinline)) static int64_t multiply_plain_strip(const lt_gemm_batch *batch, plain_strip s,
                                                              lookahead *ahead) {
    int64_t rows = lt_tile_rows(batch->rows - s.row);
    s.count = s.down ? equal_tiles(batch->rows - s.row) : batch->end - batch->first;
    WITH_TILE_SIZE(plain_tiles, TILE_VECTORS, rows, batch->weights.columns - s.column, batch, s, ahead);
    return s.down ? s.count * rows : rows;
}

/* If the weights stay in the cache, each tile of rows goes through all the products before the next tile starts. */
static void multiply_batch(const lt_gemm_batch *batch) {
    int64_t columns = batch->weights.columns, depth = batch->segments * batch->length;
    plain_strip s = {.down = (batch->end - batch->first) * depth * columns > CACHED_WEIGHT_FLOATS};
    s.down |= depth >= LONG_ROW_FLOATS;
    lookahead ahead = {.step = s.down ? lookahead_step(batch->rows) : 0};
    for (s.product = batch->first; s.product < (s.down ? batch->end : batch->first + 1); s.product++) {
        for (s.column = 0; s.column < columns; s.column += TILE_COLUMNS) {
            bool last = s.column + TILE_COLUMNS >= columns;
            const float *next = weights_from(&batch->weights, last ? 0 : s.column + TILE_COLUMNS).at;
            prefetch_from(&ahead, &batch->weights, s.column, next + (s.product + last) * depth * LT_PANEL);
            for (s.row = 0; s.row < batch->rows;)
                s.row += multiply_plain_strip(batch, s, &ahead);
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

static void activate_rows(const lt_activation *activation, float *const *rows, int64_t count, int64_t offset,
                          int64_t columns) {
    for (int64_t row = 0; row < count;) {
        float *run = rows[row++] + offset;
        int64_t floats = columns;
        for (; row < count && rows[row] + offset == run + floats; row++)
            floats += columns;
        run_function(activation, run, floats);
        for (int64_t at = 0; (activation->leaky || activation->clamped) && at < floats; at += VEC_LANES) {
            vec value = vec_load_upto(run + at, floats - at);
            bound(activation, &value, 1);
            vec_store_upto(run + at, value, floats - at);
        }
    }
}

const lt_gemm_kernels LT_THIS_ISA(lt_gemm_kernels) = {multiply, multiply_narrow, multiply_batch, fill_panel,
                                                      activate_rows};

/* One register tile of LT_TILE_ROWS rows serves every product. It is as wide as the registers allow: 16 columns with
 * AVX2 (12 registers of sums) and NEON (24), and 64 with AVX-512 (24). */
#include "kernels/gemm.h"

#include <stddef.h>

#include "kernels/simd/activation.h"

#define TILE_VECTORS (VEC_REGISTERS == 32 || VEC_LANES == 1 ? 4 : 2)
#define TILE_COLUMNS ((int64_t)TILE_VECTORS * VEC_LANES)
#define TILE_SUMS (LT_TILE_ROWS * TILE_VECTORS)
#define DEPTH_UNROLL 4

/* Weights this small stay in the second-level cache, so rows can be finished one tile after another. */
#define CACHED_WEIGHT_FLOATS (16 * LT_KIB)

/* Calls `function` with the tile's size as constants, after its other arguments. */
#define WITH_VECTORS(function, rows, columns, ...)                                                                     \
    ((columns) <= VEC_LANES       ? function(__VA_ARGS__, rows, 1)                                                     \
     : (columns) <= 2 * VEC_LANES ? function(__VA_ARGS__, rows, 2)                                                     \
     : (columns) <= 3 * VEC_LANES ? function(__VA_ARGS__, rows, TILE_VECTORS > 2 ? 3 : 2)                              \
                                  : function(__VA_ARGS__, rows, TILE_VECTORS))
#define WITH_TILE_SIZE(function, rows, columns, ...)                                                                   \
    ((rows) == LT_TILE_ROWS ? WITH_VECTORS(function, LT_TILE_ROWS, columns, __VA_ARGS__)                               \
                            : WITH_VECTORS(function, LT_SHORT_TILE_ROWS, columns, __VA_ARGS__))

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
            sums[r * vectors + v] = vec_fma(value, factors[v], sums[r * vectors + v]);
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

/* Returns how many rows it covered. */
__attribute__((noinline)) static int64_t multiply_tile(const lt_gemm *gemm, int64_t row, int64_t column,
                                                       lookahead *ahead) {
    int64_t rows = lt_tile_rows(gemm->rows - row);
    WITH_TILE_SIZE(gathered_tile, rows, gemm->weights.columns - column, gemm, row, column, ahead);
    return rows;
}

static void multiply(const lt_gemm *gemm) {
    int64_t columns = gemm->weights.columns;
    if (columns * gemm->segments * gemm->length <= CACHED_WEIGHT_FLOATS) {
        lookahead idle = {(uintptr_t)gemm->weights.data, 0};
        for (int64_t row = 0; row < gemm->rows; row += lt_tile_rows(gemm->rows - row))
            for (int64_t column = 0; column < columns; column += TILE_COLUMNS)
                multiply_tile(gemm, row, column, &idle);
        return;
    }
    lookahead ahead = {.step = lookahead_step(gemm->rows)};
    for (int64_t column = 0; column < columns; column += TILE_COLUMNS) {
        int64_t next = column + TILE_COLUMNS;
        ahead.at = (uintptr_t)(next < columns ? weights_from(&gemm->weights, next).at : gemm->upcoming);
        for (int64_t row = 0; row < gemm->rows;)
            row += multiply_tile(gemm, row, column, &ahead);
    }
}

VEC_INLINE void depthwise_tile(const lt_gemm *gemm, int64_t row, int64_t column, bool ragged, int rows, int vectors) {
    vec sums[TILE_SUMS];
    clear(sums, rows * vectors);
    weight_cursor weights = weights_from(&gemm->weights, column);
    const float *const *table = gemm->sources + row;
    int64_t at = gemm->source_offset + column, columns = gemm->weights.columns - column;
    for (int64_t left = gemm->segments; left > 0; left--, table += gemm->table_stride, weights.at += LT_PANEL) {
        VEC_UNROLL
        for (int64_t v = 0; v < vectors; v++) {
            vec factor = vec_load(weights.at + v * weights.vector_stride);
            VEC_UNROLL
            for (int64_t r = 0; r < rows; r++) {
                const float *source = table[r] + at + v * VEC_LANES;
                vec value = ragged ? vec_load_part(source, (int)columns) : vec_load(source);
                sums[r * vectors + v] = vec_fma(value, factor, sums[r * vectors + v]);
            }
        }
    }
    finish(gemm, sums, row, column, rows, vectors);
}

static void multiply_depthwise(const lt_gemm *gemm) {
    int64_t whole = gemm->weights.columns / VEC_LANES * VEC_LANES;
    for (int64_t row = 0, rows; row < gemm->rows; row += rows) {
        rows = lt_tile_rows(gemm->rows - row);
        for (int64_t column = 0; column < whole; column += TILE_COLUMNS)
            WITH_TILE_SIZE(depthwise_tile, rows, whole - column, gemm, row, column, false);
        if (whole < gemm->weights.columns)
            WITH_TILE_SIZE(depthwise_tile, rows, 1, gemm, row, whole, true);
    }
}

VEC_INLINE void plain_tile(const lt_gemm_batch *batch, const float *source, weight_cursor weights, float *output,
                           lookahead *ahead, int rows, int vectors) {
    vec sums[TILE_SUMS];
    clear(sums, rows * vectors);
    const float *sources[LT_TILE_ROWS];
    VEC_UNROLL
    for (int r = 0; r < rows; r++)
        sources[r] = source + r * batch->source_row_stride;
    accumulate(sums, sources, 0, batch->depth, &weights, ahead, rows, vectors);
    int64_t output_row_stride = batch->output_row_stride;
    VEC_UNROLL
    for (int64_t i = 0; i < (int64_t)rows * vectors; i++)
        vec_store(output + i / vectors * output_row_stride + i % vectors * VEC_LANES, sums[i]);
}

static void multiply_batch(const lt_gemm_batch *batch) {
    lt_panels panels = batch->weights;
    lookahead ahead = {.step = lookahead_step(batch->rows)};
    for (int64_t i = 0; i < batch->count; i++, panels.data += batch->depth * LT_PANEL) {
        for (int64_t column = 0; column < panels.columns; column += TILE_COLUMNS) {
            weight_cursor weights = weights_from(&panels, column);
            int64_t next = column + TILE_COLUMNS;
            ahead.at = (uintptr_t)(next < panels.columns ? weights_from(&panels, next).at
                                                         : panels.data + batch->depth * LT_PANEL);
            for (int64_t row = 0, rows; row < batch->rows; row += rows) {
                rows = lt_tile_rows(batch->rows - row);
                const float *source = batch->sources + i * batch->source_stride + row * batch->source_row_stride;
                float *output = batch->outputs + i * batch->output_stride + row * batch->output_row_stride + column;
                WITH_TILE_SIZE(plain_tile, rows, panels.columns - column, batch, source, weights, output, &ahead);
            }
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

const lt_gemm_kernels LT_THIS_ISA(lt_gemm_kernels) = {multiply, multiply_depthwise, multiply_batch, fill_panel};

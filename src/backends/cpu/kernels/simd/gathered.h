/* The indirect GEMM microkernel and its loops. Each file that includes this gets a `multiply` that uses its own
 * TILE_ACCUMULATE. */
#ifndef LT_BACKENDS_CPU_KERNELS_SIMD_GATHERED_H
#define LT_BACKENDS_CPU_KERNELS_SIMD_GATHERED_H

#include <stddef.h>

#include "backends/cpu/kernels/simd/tile.h"

#define DEPTH_UNROLL 4

/* Weights this small stay in the second-level cache, so rows can be finished one tile after another. */
#define CACHED_WEIGHT_FLOATS (16 * LT_KIB)
#define LONG_ROW_FLOATS 128
#define BAND_FLOATS 1536
#define BAND_TILES 4

/* A prefetch cursor, which advances a little with every few multiplications. It may run past the end of its buffer, so
 * it is an integer and not a pointer. */
typedef struct lookahead {
    uintptr_t at, step;
    uintptr_t stride; /* The distance between the addresses that are prefetched for neighbouring vectors of a tile. */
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

/* Points the cursor at `next`, which has the stride of these panels. Widened panels name their own address to prefetch,
 * which is used instead. */
VEC_INLINE void prefetch_from(lookahead *ahead, const lt_panels *panels, int64_t column, const float *next) {
    ahead->at = (uintptr_t)(panels->prefetch ? panels->prefetch + column / LT_PANEL * panels->prefetch_stride
                                             : (const char *)next);
    ahead->stride = panels->prefetch ? (uintptr_t)panels->prefetch_stride : panels->stride * sizeof(float);
}

VEC_INLINE void add_next_row(vec *sums, const float *const *sources, int64_t k, weight_cursor *weights, int rows,
                             int vectors) {
    add_outer_product(sums, sources, k, weights->at, weights->vector_stride, rows, vectors);
    weights->at += LT_PANEL;
}

VEC_INLINE void accumulate(vec *sums, const float *const *sources, int64_t k, int64_t end, weight_cursor *weights,
                           lookahead *ahead, int rows, int vectors) {
    for (int64_t last = end - DEPTH_UNROLL; k <= last; k += DEPTH_UNROLL) {
        VEC_HIDE(k);
        VEC_UNROLL
        for (int v = 0; v < vectors; v += LT_PANEL / VEC_LANES) // NOLINTNEXTLINE(performance-no-int-to-ptr)
            __builtin_prefetch((const void *)(ahead->at + v * ahead->stride), 0, 2);
        ahead->at += ahead->step;
        VEC_UNROLL
        for (int i = 0; i < DEPTH_UNROLL; i++)
            add_next_row(sums, sources, k + i, weights, rows, vectors);
    }
    for (; k < end; k++) {
        VEC_HIDE(k);
        add_next_row(sums, sources, k, weights, rows, vectors);
    }
}

VEC_INLINE void sum_tile(const lt_gemm *gemm, vec *sums, int64_t row, weight_cursor weights, lookahead *ahead, int rows,
                         int vectors) {
    clear(sums, rows * vectors);
    const float *const *table = gemm->sources + row;
    for (int64_t left = gemm->segments; left > 0; left--, table += gemm->table_stride) {
        const float *sources[LT_TILE_ROWS];
        VEC_UNROLL
        for (int r = 0; r < rows; r++)
            sources[r] = table[r];
        accumulate(sums, sources, gemm->source_offset, gemm->source_offset + gemm->length, &weights, ahead, rows,
                   vectors);
    }
}

/* A line of register tiles of one size, which runs down the rows. Each tile prefetches the outputs that lie
 * `rows_ahead` and `columns_ahead` further on, since memory may take longer to answer than a tile takes. */
typedef struct strip {
    int64_t row, end, column, rows_ahead, columns_ahead;
} strip;

VEC_INLINE void gathered_tiles(const lt_gemm *gemm, const strip *s, lookahead *ahead, int rows, int vectors) {
    const int64_t column = s->column, next = column + s->columns_ahead;
    const int64_t last_plain = is_plain(gemm, column, vectors) ? gemm->rows - rows : -1;
    const int64_t last_to_prefetch = next < gemm->weights.columns ? gemm->rows - rows - s->rows_ahead : -1;
    const weight_cursor weights = weights_from(&gemm->weights, column);
    const column_offsets offsets = offsets_of(gemm, next);
    for (int64_t row = s->row; row < s->end; row += rows) {
        if (row <= last_to_prefetch)
            prefetch_outputs(gemm, row + s->rows_ahead, offsets, rows, vectors);
        vec sums[TILE_SUMS];
        sum_tile(gemm, sums, row, weights, ahead, rows, vectors);
        if (row <= last_plain)
            finish_plain(gemm, sums, row, column, rows, vectors);
        else
            finish_from_copy(gemm, sums, row, column, rows, vectors);
    }
}

__attribute__((noinline)) static void multiply_strip(const lt_gemm *gemm, const strip *s, lookahead *shared) {
    lookahead ahead = *shared;
    WITH_TILE_SIZE(gathered_tiles, TILE_VECTORS, lt_tile_rows(gemm->rows - s->row), gemm->weights.columns - s->column,
                   gemm, s, &ahead);
    *shared = ahead;
}

/* Finishes all columns of a band of rows that stays in the first-level cache, before the next band. Meanwhile it
 * prefetches the next rows, assuming that they are contiguous. */
static void multiply_by_bands(const lt_gemm *gemm) {
    int64_t columns = gemm->weights.columns, depth = lt_max(gemm->segments * gemm->length, 1);
    int64_t most_tiles = lt_clamp(BAND_FLOATS / LT_TILE_ROWS / depth, 1, BAND_TILES);
    lookahead ahead = {.step = (uintptr_t)lt_ceil_div(DEPTH_UNROLL * LT_TILE_ROWS * sizeof(float),
                                                      lt_ceil_div(columns, TILE_COLUMNS))};
    for (strip s = {0}; s.row < gemm->rows; s.row = s.end) {
        s.rows_ahead = lt_min(equal_tiles(gemm->rows - s.row), most_tiles) * lt_tile_rows(gemm->rows - s.row);
        s.end = s.row + s.rows_ahead;
        prefetch_from(&ahead, &gemm->weights, 0, gemm->sources[lt_min(s.end, gemm->rows - 1)] + gemm->source_offset);
        for (s.column = 0; s.column < columns; s.column += TILE_COLUMNS)
            multiply_strip(gemm, &s, &ahead);
    }
}

static void multiply(const lt_gemm *gemm) {
    int64_t columns = gemm->weights.columns;
    bool cached =
        gemm->upcoming == gemm->weights.data && columns * gemm->segments * gemm->length <= CACHED_WEIGHT_FLOATS;
    if (cached && (columns >= 3 * TILE_COLUMNS || gemm->length >= LONG_ROW_FLOATS)) {
        multiply_by_bands(gemm);
        return;
    }
    lookahead ahead = {.step = lookahead_step(gemm->rows)};
    for (strip s = {.columns_ahead = TILE_COLUMNS}; s.column < columns; s.column += TILE_COLUMNS) {
        int64_t next = s.column + TILE_COLUMNS;
        prefetch_from(&ahead, &gemm->weights, s.column,
                      next < columns ? weights_from(&gemm->weights, next).at : gemm->upcoming);
        for (s.row = 0; s.row < gemm->rows; s.row = s.end) {
            s.end = s.row + equal_tiles(gemm->rows - s.row) * lt_tile_rows(gemm->rows - s.row);
            multiply_strip(gemm, &s, &ahead);
        }
    }
}

#endif

/* The register tile of an integer product. The including file defines one step:
 *
 *     TERMS, source                       how many neighbours along the depth it takes, and their type
 *     step_terms, spread_sources(at)      one row's terms, for every lane
 *     load_weights(at)                    the terms of a vector of columns
 *     add_step(sums, sources, weights) */
#ifndef LT_KERNELS_SIMD_INTEGER_TILE_H
#define LT_KERNELS_SIMD_INTEGER_TILE_H

#include "kernels/simd/integer_sources.h"
#include "kernels/simd/tile.h"

#define STEP_BYTES ((int64_t)LT_PANEL * TERMS) /* of a panel */
#define TILE_PANELS ((TILE_COLUMNS + LT_PANEL - 1) / LT_PANEL)

/* `ahead` is how far from its weights the tile prefetches. */
VEC_INLINE void integer_tile(const lt_integer_gemm *gemm, const uint8_t *const *table, const int8_t *weights,
                             int64_t ahead, words *results, int rows, int vectors) {
    const int64_t vector_stride = VEC_LANES < LT_PANEL ? VEC_LANES * TERMS : gemm->panel_bytes;
    const int64_t length = gemm->length * (int64_t)sizeof(source), stride = gemm->segment_stride;
    const uint8_t *sources[LT_TILE_ROWS];
    words sums[TILE_SUMS];
    VEC_UNROLL
    for (int r = 0; r < rows; r++)
        sources[r] = table[r];
    VEC_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        sums[i] = words_set(0);
    int64_t start = 0, left = gemm->segments;
    do {
        int64_t k = start;
        do {
            step_terms columns[TILE_VECTORS];
            VEC_UNROLL
            for (int v = 0; v < vectors; v++)
                columns[v] = load_weights(weights + v * vector_stride);
            if (vectors == TILE_VECTORS) // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the end
                __builtin_prefetch((const void *)((uintptr_t)weights + (uintptr_t)ahead), 0, 2);
            VEC_UNROLL
            for (int r = 0; r < rows; r++) {
                step_terms spread = spread_sources(sources[r] + k);
                VEC_UNROLL
                for (int v = 0; v < vectors; v++)
                    sums[r * vectors + v] = add_step(sums[r * vectors + v], spread, columns[v]);
            }
            weights += STEP_BYTES;
        } while ((k += TERMS * (int64_t)sizeof(source)) < start + length);
        start += stride;
    } while (--left > 0);
    VEC_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        results[i / vectors * TILE_VECTORS + i % vectors] = sums[i];
}

/* Goes down each strip of columns. Its first tiles each prefetch one panel of the next strip. */
static void multiply_integers(const lt_integer_gemm *gemm) {
    words sums[LT_FINISHED_ROWS * TILE_VECTORS];
    for (int64_t column = 0; column < gemm->columns; column += TILE_COLUMNS) {
        const int8_t *weights = gemm->weights + column / LT_PANEL * gemm->panel_bytes + column % LT_PANEL * TERMS;
        lt_integer_sums part = {.sums = sums, .column = column};
        for (int64_t row = 0, tile = 0; row < gemm->rows; tile++) {
            int64_t rows = lt_tile_rows(gemm->rows - row);
            int64_t ahead = tile < TILE_PANELS ? (TILE_PANELS + tile) * gemm->panel_bytes : 0;
            WITH_TILE_SIZE(integer_tile, TILE_VECTORS, rows, gemm->columns - column, gemm, gemm->sources + row, weights,
                           ahead, sums + (row - part.row) * TILE_VECTORS);
            row = lt_min(row + rows, gemm->rows);
            part.rows = row - part.row;
            if (row == gemm->rows || part.rows + LT_TILE_ROWS > LT_FINISHED_ROWS) {
                LT_THIS_ISA(lt_finish_integers)(gemm, &part);
                part.row = row;
            }
        }
    }
}

#define INTEGER_KERNELS(step_cost)                                                                                     \
    { TERMS, sizeof(source), (source)0x80 < 0, step_cost, copy_sources, sum_rows, multiply_integers }

#endif

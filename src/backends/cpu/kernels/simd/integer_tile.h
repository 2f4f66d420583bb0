/* The register tile of an integer product. The including file defines one step:
 *
 *     TERMS, source, weight               how many neighbours along the depth it takes, and their types
 *     step_terms, broadcast_sources(at)      one row's terms, for every lane
 *     load_weights(at)                    the terms of a vector of columns
 *     add_step(sums, sources, weights) */
#ifndef LT_BACKENDS_CPU_KERNELS_SIMD_INTEGER_TILE_H
#define LT_BACKENDS_CPU_KERNELS_SIMD_INTEGER_TILE_H

#include "backends/cpu/kernels/simd/integer_sources.h"
#include "backends/cpu/kernels/simd/tile.h"

#define LANE_BYTES (TERMS * (int64_t)sizeof(weight))
#define STEP_BYTES (LT_PANEL * LANE_BYTES) /* The size of one step in a panel. */
#define TILE_PANELS ((TILE_COLUMNS + LT_PANEL - 1) / LT_PANEL)

/* With only 16 registers, a step is so short that the loop's overhead matters, so the loop is unrolled. */
#define UNROLLED_STEPS (VEC_LANES > 1 && VEC_REGISTERS == 16 ? 4 : 1)

/* Without vectors, narrower tiles are not worth their code. */
#define TILE_WIDTH(columns) (VEC_LANES > 1 ? (columns) : TILE_COLUMNS)

/* A tile of one row serves products with a vector. With dot products it would wait as long as a taller one works. */
#define HAS_LONE_ROW (TERMS == 2 && VEC_LANES > 1)

typedef struct tile_operands {
    const uint8_t *const *sources;
    int64_t start; /* The offset of the first term in each source row. */
    const int8_t *weights;
    int64_t ahead; /* The distance from the tile's weights to those that it prefetches. */
} tile_operands;

/* The first tiles of a strip of columns each prefetch one panel of the next strip. */
VEC_INLINE tile_operands operands_at(const lt_integer_gemm *gemm, int64_t row, int64_t column, int64_t tile) {
    return (tile_operands){.sources = gemm->sources + row,
                           .weights =
                               gemm->weights + column / LT_PANEL * gemm->panel_bytes + column % LT_PANEL * LANE_BYTES,
                           .ahead = tile < TILE_PANELS ? (TILE_PANELS + tile) * gemm->panel_bytes : 0};
}

/* The address may lie past the end of the weights, so it is an integer and not a pointer. */
VEC_INLINE void prefetch_weights(const int8_t *weights, int64_t ahead) {
    uintptr_t address = (uintptr_t)weights + (uintptr_t)ahead;
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

VEC_INLINE void add_steps(words *sums, const uint8_t *const *sources, int64_t k, const int8_t *weights,
                          int64_t vector_stride, int rows, int vectors) {
    step_terms columns[TILE_VECTORS];
    VEC_UNROLL
    for (int v = 0; v < vectors; v++)
        columns[v] = load_weights(weights + v * vector_stride);
    VEC_UNROLL
    for (int r = 0; r < rows; r++) {
        step_terms spread = broadcast_sources(sources[r] + k);
        VEC_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r * vectors + v] = add_step(sums[r * vectors + v], spread, columns[v]);
    }
}

VEC_INLINE void integer_tile(const lt_integer_gemm *gemm, tile_operands at, words *results, int rows, int vectors) {
    const int64_t vector_stride = VEC_LANES < LT_PANEL ? VEC_LANES * LANE_BYTES : gemm->panel_bytes;
    const int64_t steps = (gemm->length + TERMS - 1) / TERMS, step = TERMS * (int64_t)sizeof(source);
    const int64_t gap = gemm->segment_stride - steps * step;
    const int unrolled = rows * vectors == TILE_SUMS ? UNROLLED_STEPS : 1;
    const uint8_t *sources[LT_TILE_ROWS];
    words sums[TILE_SUMS];
    VEC_UNROLL
    for (int r = 0; r < rows; r++)
        sources[r] = at.sources[r];
    VEC_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        sums[i] = words_set(0);
    const int8_t *weights = at.weights;
    int64_t k = at.start, left = gemm->segments;
    do {
        const int8_t *end = weights + steps * STEP_BYTES;
        for (; unrolled > 1 && weights + unrolled * STEP_BYTES <= end; k += unrolled * step) {
            VEC_UNROLL
            for (int i = 0; i < unrolled; i++, weights += STEP_BYTES) {
                if (i * STEP_BYTES % LT_ALIGNMENT == 0)
                    prefetch_weights(weights, at.ahead);
                add_steps(sums, sources, k + i * step, weights, vector_stride, rows, vectors);
            }
        }
        for (; weights != end; k += step, weights += STEP_BYTES) {
            if (vectors == TILE_VECTORS)
                prefetch_weights(weights, at.ahead);
            add_steps(sums, sources, k, weights, vector_stride, rows, vectors);
        }
        k += gap;
    } while (--left > 0);
    VEC_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        results[i / vectors * TILE_VECTORS + i % vectors] = sums[i];
}

/* Prefetches a tile's outputs and residuals, since memory may take longer to answer than a tile takes. Offsets are
 * taken as bytes, so this only serves 8-bit results. */
VEC_INLINE void prefetch_results(const lt_integer_gemm *gemm, int64_t row, int64_t end, int64_t column) {
    for (int64_t at = gemm->output_offset + column; row < end; row++) {
        __builtin_prefetch((const char *)gemm->outputs[row] + at, 1);
        if (gemm->residuals)
            __builtin_prefetch((const char *)gemm->residuals[row] + at);
    }
}

/* Goes down each strip of columns. */
__attribute__((unused)) static void multiply_integers(const lt_integer_gemm *gemm) {
    words sums[LT_FINISHED_ROWS * TILE_VECTORS];
    for (int64_t column = 0; column < gemm->columns; column += TILE_COLUMNS) {
        lt_integer_sums part = {.sums = sums, .column = column};
        for (int64_t row = 0, tile = 0; row < gemm->rows; tile++) {
            int64_t rows = lt_tile_rows(gemm->rows - row);
            if (column % LT_ALIGNMENT == 0 && lt_dtype_is_byte(gemm->output_type))
                prefetch_results(gemm, row, lt_min(row + rows, gemm->rows), column);
            tile_operands at = operands_at(gemm, row, column, tile);
            words *results = sums + (row - part.row) * TILE_VECTORS;
            if (HAS_LONE_ROW && row + 1 == gemm->rows && column + TILE_COLUMNS <= gemm->columns)
                integer_tile(gemm, at, results, 1, TILE_VECTORS);
            else
                WITH_TILE_SIZE(integer_tile, TILE_VECTORS, rows, TILE_WIDTH(gemm->columns - column), gemm, at, results);
            row = lt_min(row + rows, gemm->rows);
            part.rows = row - part.row;
            if (row == gemm->rows || part.rows + LT_TILE_ROWS > LT_FINISHED_ROWS) {
                LT_THIS_ISA(lt_finish_integers)(gemm, &part);
                part.row = row;
            }
        }
    }
}

#define INTEGER_KERNELS(cost)                                                                                          \
    {                                                                                                                  \
        .terms = TERMS, .source_bytes = sizeof(source), .weight_bytes = sizeof(weight),                                \
        .signed_sources = (source)0x80 < 0, .step_cost = (cost), .copy_sources = copy_sources, .sum_rows = sum_rows,   \
        .multiply = multiply_integers                                                                                  \
    }

#endif

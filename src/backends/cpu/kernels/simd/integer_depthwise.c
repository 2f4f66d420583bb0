/* Integer products in which each column has one input channel of its own. Floats hold these short sums exactly, and
 * every processor multiplies them at full speed. */
#include "backends/cpu/kernels/simd/tile.h"
#include "backends/cpu/kernels/simd/vec_bytes.h"
#include "ops/conv/integer_product.h"

typedef uint8_t source;
#include "backends/cpu/kernels/simd/integer_sources.h"

#define ROWS_AT_ONCE LT_SHORT_TILE_ROWS

/* Widens one vector of columns of the weights, and subtracts their zero points. */
static void widen_weights(const lt_integer_gemm *gemm, int64_t column, int64_t taps, vec *to) {
    const int8_t *weights = gemm->weights + column / LT_PANEL * gemm->panel_bytes + column % LT_PANEL;
    vec zeros = gemm->weight_zeros ? vec_load_upto(gemm->weight_zeros + column, gemm->columns - column) : vec_zero();
    zeros = vec_add(zeros, vec_set(gemm->weight_shift + 0x80));
    for (int64_t tap = 0; tap < taps; tap++)
        to[tap] = vec_sub(VEC_OF_INTEGERS(words_of_bytes(weights + tap * LT_PANEL) ^ words_set(0x80)), zeros);
}

VEC_INLINE void sum_taps(const lt_integer_gemm *gemm, const vec *weights, int64_t row, int64_t column, words *results) {
    const uint8_t *sources[ROWS_AT_ONCE];
    vec sums[ROWS_AT_ONCE];
    clear(sums, ROWS_AT_ONCE);
    VEC_UNROLL
    for (int r = 0; r < ROWS_AT_ONCE; r++)
        sources[r] = gemm->sources[lt_min(row + r, gemm->rows - 1)] + column;
    for (int64_t segment = 0; segment < gemm->segments; segment++) {
        int64_t at = segment * gemm->segment_stride;
        for (int64_t tap = 0; tap < gemm->length; tap++, at += gemm->term_stride, weights++) {
            VEC_UNROLL
            for (int r = 0; r < ROWS_AT_ONCE; r++)
                sums[r] = vec_fma(VEC_OF_INTEGERS(words_of_bytes(sources[r] + at)), *weights, sums[r]);
        }
    }
    VEC_UNROLL
    for (int64_t r = 0; r < ROWS_AT_ONCE; r++)
        results[r * TILE_VECTORS] = INTEGERS_OF(sums[r]);
}

static void multiply_depthwise(const lt_integer_gemm *gemm) {
    words sums[LT_FINISHED_ROWS * TILE_VECTORS];
    vec weights[LT_MOST_DEPTHWISE_TAPS];
    lt_integer_sums part = {.sums = sums};
    for (part.column = 0; part.column < gemm->columns; part.column += TILE_COLUMNS) {
        int64_t vectors = lt_ceil_div(lt_min(TILE_COLUMNS, gemm->columns - part.column), VEC_LANES);
        for (part.row = 0; part.row < gemm->rows; part.row += part.rows) {
            part.rows = lt_min(LT_FINISHED_ROWS, gemm->rows - part.row);
            for (int64_t v = 0, column = part.column; v < vectors; v++, column += VEC_LANES) {
                widen_weights(gemm, column, gemm->segments * gemm->length, weights);
                for (int64_t r = 0; r < part.rows; r += ROWS_AT_ONCE)
                    sum_taps(gemm, weights, part.row + r, column, sums + r * TILE_VECTORS + v);
            }
            LT_THIS_ISA(lt_finish_integers)(gemm, &part);
        }
    }
}

const lt_integer_kernels LT_THIS_ISA(lt_integer_depthwise) = {.terms = 1,
                                                              .source_bytes = 1,
                                                              .weight_bytes = 1,
                                                              .step_cost = 3,
                                                              .copy_sources = copy_sources,
                                                              .multiply = multiply_depthwise};

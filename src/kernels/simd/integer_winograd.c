/* Three taps along a line for four outputs in six multiplications, by Winograd's F(4, 3), where the processor widens
 * bytes to multiply them anyway. The weights' transform is scaled by 24, so that all of it is in integers, and exact.
 */
#include "kernels/integer.h"

#if defined(LT_BUILD_AVX512) || defined(LT_BUILD_AVX2)
#include "kernels/simd/integer_words.h"

typedef int16_t weight;

VEC_INLINE step_terms load_weights(const void *at) {
    step_terms weights;
    memcpy(&weights, at, sizeof weights);
    return weights;
}

#include "kernels/simd/integer_tile.h"

#define THIRD 0xaaaaaaabU /* times 3 is 1, modulo 2^32 */

typedef int16_t channels __attribute__((vector_size(LT_WINOGRAD_CHANNELS * sizeof(int16_t))));

VEC_INLINE void transform_channels(const uint8_t *from, int64_t pixel_stride, uint8_t *to, int64_t point_stride) {
    channels d[LT_WINOGRAD_POINTS];
    VEC_UNROLL
    for (int i = 0; i < LT_WINOGRAD_POINTS; i++)
        memcpy(&d[i], from + i * pixel_stride, sizeof *d);
    channels even = d[4] - d[2], odd = d[3] - d[1], far_even = d[4] - 4 * d[2], far_odd = d[3] - 4 * d[1];
    channels points[] = {4 * (d[0] - d[2]) + even, far_even + far_odd, far_even - far_odd,
                         even + 2 * odd,           even - 2 * odd,     d[5] - d[3] - 4 * odd};
    VEC_UNROLL
    for (int i = 0; i < LT_WINOGRAD_POINTS; i++)
        memcpy(to + i * point_stride, &points[i], sizeof *points);
}

/* A pixel's last channels step back, and overlap those before. */
static void transform_sources(const lt_source_transform *given) {
    lt_source_transform t = *given;
    for (; t.rows > 0;
         t.rows--, t.from += LT_WINOGRAD_OUTPUTS * t.pixel_bytes, t.to += LT_WINOGRAD_POINTS * t.point_bytes) {
        for (int64_t start = 0; start < t.pixel_bytes; start += sizeof(channels)) {
            int64_t at = lt_min(start, t.pixel_bytes - (int64_t)sizeof(channels));
            transform_channels(t.from + at, t.pixel_bytes, t.to + at, t.point_bytes);
        }
    }
}

static void transform_weights(const int8_t *restrict taps, int64_t count, int16_t *restrict points,
                              int64_t point_stride) {
    for (int64_t start = 0; start < count; start += LT_PANEL) {
        int16_t done[LT_WINOGRAD_POINTS][LT_PANEL];
        for (int64_t i = 0; i < LT_PANEL; i++) {
            const int8_t a = taps[start + i], b = taps[start + count + i], c = taps[start + 2 * count + i];
            done[0][i] = (int16_t)(6 * a);
            done[1][i] = (int16_t)(-4 * (a + b + c));
            done[2][i] = (int16_t)(-4 * (a - b + c));
            done[3][i] = (int16_t)(a + 2 * b + 4 * c);
            done[4][i] = (int16_t)(a - 2 * b + 4 * c);
            done[5][i] = (int16_t)(24 * c);
        }
        for (int i = 0; i < LT_WINOGRAD_POINTS; i++)
            memcpy(points + i * point_stride + start, done[i], sizeof *done);
    }
}

/* The sums may have wrapped around. That does no harm, as long as eight times the result fits. */
VEC_INLINE words unscaled(words x) {
    return (words)((signed_words)(x * THIRD) >> 3);
}

static void transform_sums(words (*points)[TILE_SUMS], int64_t rows, int64_t vectors, words *sums) {
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t v = 0, i = row * TILE_VECTORS; v < vectors; v++, i++) {
            words near_sum = points[1][i] + points[2][i], near_difference = points[1][i] - points[2][i];
            words far_sum = points[3][i] + points[4][i], far_difference = points[3][i] - points[4][i];
            words outputs[] = {points[0][i] + near_sum + far_sum, near_difference + 2 * far_difference,
                               near_sum + 4 * far_sum, near_difference + 8 * far_difference + points[5][i]};
            VEC_UNROLL
            for (int k = 0; k < LT_WINOGRAD_OUTPUTS; k++)
                sums[(row * LT_WINOGRAD_OUTPUTS + k) * TILE_VECTORS + v] = unscaled(outputs[k]);
        }
    }
}

static void multiply_points(const lt_integer_gemm *gemm) {
    _Static_assert(LT_TILE_ROWS * LT_WINOGRAD_OUTPUTS <= LT_FINISHED_ROWS, "a tile is finished at once");
    words points[LT_WINOGRAD_POINTS][TILE_SUMS], sums[LT_FINISHED_ROWS * TILE_VECTORS];
    const int64_t point_weights = gemm->length / TERMS * STEP_BYTES;
    for (int64_t column = 0; column < gemm->columns; column += TILE_COLUMNS) {
        int64_t columns = lt_min(TILE_COLUMNS, gemm->columns - column);
        for (int64_t row = 0, tile = 0, rows; row < gemm->rows; row += rows, tile++) {
            rows = lt_tile_rows(gemm->rows - row);
            tile_operands at = operands_at(gemm, row, column, tile);
            for (int i = 0; i < LT_WINOGRAD_POINTS; i++, at.weights += point_weights, at.start += gemm->term_stride)
                WITH_TILE_SIZE(integer_tile, TILE_VECTORS, rows, columns, gemm, at, points[i]);
            int64_t wanted = lt_min(rows, gemm->rows - row);
            transform_sums(points, wanted, lt_ceil_div(columns, VEC_LANES), sums);
            LT_THIS_ISA(lt_finish_integers)
            (gemm, &(lt_integer_sums){sums, row * LT_WINOGRAD_OUTPUTS, wanted * LT_WINOGRAD_OUTPUTS, column});
        }
    }
}

const lt_integer_kernels LT_THIS_ISA(lt_integer_winograd) = {.terms = TERMS,
                                                             .source_bytes = sizeof(source),
                                                             .weight_bytes = sizeof(weight),
                                                             .step_cost = STEP_COST,
                                                             .copy_sources = copy_sources,
                                                             .multiply = multiply_points,
                                                             .transform_sources = transform_sources,
                                                             .transform_weights = transform_weights};
#else
const lt_integer_kernels LT_THIS_ISA(lt_integer_winograd) = {0};
#endif

/* Winograd's algorithm in integers, for processors that must widen bytes to multiply them anyway. F(4, 3) along a line
 * halves the multiplications, and adding F(2, 3) across lines reduces them to a third. The two transforms of the
 * weights are scaled by 24 and by 2, so that all values are integers and the result is exact. */
#include "backends/cpu/kernels/integer.h"

#if defined(LT_BUILD_AVX512) || defined(LT_BUILD_AVX2)
#include "backends/cpu/kernels/simd/integer_words.h"

typedef int16_t weight;

VEC_INLINE step_terms load_weights(const void *at) {
    step_terms weights;
    memcpy(&weights, at, sizeof weights);
    return weights;
}

#include "backends/cpu/kernels/simd/integer_tile.h"

#define THIRD 0xaaaaaaabU /* The inverse of 3, modulo 2^32. */

typedef int16_t channels __attribute__((vector_size(LT_WINOGRAD_CHANNELS * sizeof(int16_t))));

/* Each line of points comes from the sum or the difference of two lines of pixels. */
typedef struct line_pair {
    int first, second, sign;
} line_pair;

static const line_pair line_pairs[] = {{0, 2, -1}, {1, 2, 1}, {2, 1, -1}, {1, 3, -1}};
static const int line_weights[][LT_WINOGRAD_TAPS] = {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};

VEC_INLINE void transform_channels(const lt_source_transform *t, int64_t at, line_pair pair, uint8_t *to) {
    channels d[LT_WINOGRAD_POINTS];
    VEC_UNROLL
    for (int i = 0; i < LT_WINOGRAD_POINTS; i++) {
        const uint8_t *pixel = t->from + at + i * t->pixel_bytes;
        channels other = {0};
        memcpy(&d[i], pixel + pair.first * t->line_bytes, sizeof *d);
        if (pair.sign)
            memcpy(&other, pixel + pair.second * t->line_bytes, sizeof other);
        d[i] = pair.sign < 0 ? d[i] - other : d[i] + other;
    }
    channels even = d[4] - d[2], odd = d[3] - d[1], far_even = d[4] - 4 * d[2], far_odd = d[3] - 4 * d[1];
    channels points[] = {4 * (d[0] - d[2]) + even, far_even + far_odd, far_even - far_odd,
                         even + 2 * odd,           even - 2 * odd,     d[5] - d[3] - 4 * odd};
    VEC_UNROLL
    for (int i = 0; i < LT_WINOGRAD_POINTS; i++)
        memcpy(to + at + i * t->point_bytes, &points[i], sizeof *points);
}

/* A pixel's last group of channels is moved back so that it ends with the pixel, and overlaps the group before. */
static void transform_sources(const lt_source_transform *given) {
    lt_source_transform t = *given;
    const int64_t line = LT_WINOGRAD_POINTS * t.point_bytes, row = lt_winograd_lines(t.lines) * line;
    for (; t.rows > 0; t.rows--, t.from += LT_WINOGRAD_OUTPUTS * t.pixel_bytes, t.to += row) {
        for (int64_t start = 0; start < t.pixel_bytes; start += sizeof(channels)) {
            int64_t at = lt_min(start, t.pixel_bytes - (int64_t)sizeof(channels));
            if (t.lines == 1) {
                transform_channels(&t, at, (line_pair){0}, t.to);
                continue;
            }
            VEC_UNROLL
            for (int i = 0; i < LT_COUNT(line_pairs); i++)
                transform_channels(&t, at, line_pairs[i], t.to + i * line);
        }
    }
}

/* Computes one line of points for LT_PANEL weights, from the sum of `lines` lines of taps with these factors. */
static void transform_taps(const int8_t *taps, int64_t count, const int *factors, int64_t lines, int16_t *points,
                           int64_t point_stride) {
    int16_t g[LT_WINOGRAD_TAPS][LT_PANEL] = {{0}}, done[LT_WINOGRAD_POINTS][LT_PANEL];
    for (int64_t tap = 0; tap < lines * LT_WINOGRAD_TAPS; tap++, taps += count)
        for (int i = 0; i < LT_PANEL; i++)
            g[tap % LT_WINOGRAD_TAPS][i] =
                (int16_t)(g[tap % LT_WINOGRAD_TAPS][i] + factors[tap / LT_WINOGRAD_TAPS] * taps[i]);
    for (int i = 0; i < LT_PANEL; i++) {
        const int a = g[0][i], b = g[1][i], c = g[2][i];
        done[0][i] = (int16_t)(6 * a);
        done[1][i] = (int16_t)(-4 * (a + b + c));
        done[2][i] = (int16_t)(-4 * (a - b + c));
        done[3][i] = (int16_t)(a + 2 * b + 4 * c);
        done[4][i] = (int16_t)(a - 2 * b + 4 * c);
        done[5][i] = (int16_t)(24 * c);
    }
    for (int i = 0; i < LT_WINOGRAD_POINTS; i++)
        memcpy(points + i * point_stride, done[i], sizeof *done);
}

static void transform_weights(const int8_t *taps, int64_t count, int64_t lines, int16_t *points, int64_t point_stride) {
    for (int64_t i = 0; i < lt_winograd_lines(lines); i++, points += LT_WINOGRAD_POINTS * point_stride)
        for (int64_t start = 0; start < count; start += LT_PANEL)
            transform_taps(taps + start, count, lines == 1 ? &(const int){1} : line_weights[i],
                           lines == 1 ? 1 : LT_WINOGRAD_TAPS, points + start, point_stride);
}

/* Divides exactly by 3 * 2^shift. The sums may have wrapped around, which does no harm as long as the value before the
 * shift fits in an int32. */
VEC_INLINE words unscaled(words x, int shift) {
    return (words)((signed_words)(x * THIRD) >> shift);
}

#define ONLY_LINE (-1)
typedef words line_sums[LT_FINISHED_ROWS * TILE_VECTORS];

/* The first line of outputs is the sum of lines 0 to 2 of the points, and the second is line 1 less lines 2 and 3. */
VEC_INLINE void add_to_lines(words x, int line, words *first, words *second) {
    if (line == ONLY_LINE)
        *first = unscaled(x, 3);
    else if (line < 3)
        *first = line == 0 ? x : line == 1 ? *first + x : unscaled(*first + x, 4);
    if (line > 0)
        *second = line == 1 ? x : line == 2 ? *second - x : unscaled(*second - x, 4);
}

VEC_INLINE void transform_sums(words (*points)[TILE_SUMS], int64_t rows, int64_t vectors, line_sums *sums, int line) {
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t v = 0, i = row * TILE_VECTORS; v < vectors; v++, i++) {
            words near_sum = points[1][i] + points[2][i], near_difference = points[1][i] - points[2][i];
            words far_sum = points[3][i] + points[4][i], far_difference = points[3][i] - points[4][i];
            words outputs[] = {points[0][i] + near_sum + far_sum, near_difference + 2 * far_difference,
                               near_sum + 4 * far_sum, near_difference + 8 * far_difference + points[5][i]};
            VEC_UNROLL
            for (int k = 0; k < LT_WINOGRAD_OUTPUTS; k++) {
                int64_t at = (row * LT_WINOGRAD_OUTPUTS + k) * TILE_VECTORS + v;
                add_to_lines(outputs[k], line, &sums[0][at], &sums[1][at]);
            }
        }
    }
}

static void multiply_tile(const lt_integer_gemm *gemm, tile_operands at, int64_t rows, int64_t columns,
                          line_sums *sums) {
    words points[LT_WINOGRAD_POINTS][TILE_SUMS];
    const int64_t point_weights = gemm->length / TERMS * STEP_BYTES, vectors = lt_ceil_div(columns, VEC_LANES);
    for (int line = 0; line < lt_winograd_lines(gemm->lines); line++) {
        for (int i = 0; i < LT_WINOGRAD_POINTS; i++, at.weights += point_weights, at.start += gemm->point_stride)
            WITH_TILE_SIZE(integer_tile, TILE_VECTORS, rows, columns, gemm, at, points[i]);
        if (gemm->lines == 1)
            transform_sums(points, rows, vectors, sums, ONLY_LINE);
        else if (line < 2)
            line == 0 ? transform_sums(points, rows, vectors, sums, 0) : transform_sums(points, rows, vectors, sums, 1);
        else
            line == 2 ? transform_sums(points, rows, vectors, sums, 2) : transform_sums(points, rows, vectors, sums, 3);
    }
}

static void multiply_points(const lt_integer_gemm *gemm) {
    _Static_assert(LT_TILE_ROWS * LT_WINOGRAD_OUTPUTS <= LT_FINISHED_ROWS, "a tile's line is finished at once");
    line_sums sums[2];
    for (int64_t column = 0; column < gemm->columns; column += TILE_COLUMNS) {
        for (int64_t row = 0, tile = 0, rows; row < gemm->rows; row += rows, tile++) {
            rows = lt_tile_rows(gemm->rows - row);
            multiply_tile(gemm, operands_at(gemm, row, column, tile), rows,
                          lt_min(TILE_COLUMNS, gemm->columns - column), sums);
            for (int64_t line = 0; line < gemm->lines; line++) {
                lt_integer_sums part = {sums[line], row * LT_WINOGRAD_OUTPUTS + line * gemm->line_entries,
                                        lt_min(rows, gemm->rows - row) * LT_WINOGRAD_OUTPUTS, column};
                LT_THIS_ISA(lt_finish_integers)(gemm, &part);
            }
        }
    }
}

const lt_integer_kernels LT_THIS_ISA(lt_integer_winograd) = {.terms = TERMS,
                                                             .source_bytes = sizeof(source),
                                                             .weight_bytes = sizeof(weight),
                                                             .step_cost = STEP_COST,
                                                             .copy_sources = copy_sources,
                                                             .sum_rows = sum_rows,
                                                             .multiply = multiply_points,
                                                             .transform_sources = transform_sources,
                                                             .transform_weights = transform_weights};
#else
const lt_integer_kernels LT_THIS_ISA(lt_integer_winograd) = {0};
#endif

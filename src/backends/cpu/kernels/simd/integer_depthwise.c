/* Integer products in which each column has one input channel of its own. Floats hold these short sums exactly, and
 * every processor multiplies them at full speed. */
#include "backends/cpu/kernels/integer.h"
#include "backends/cpu/kernels/simd/tile.h"
#include "backends/cpu/kernels/simd/vec_bytes.h"

#define FINISHED_ROWS (4 * LT_DEPTHWISE_ROWS)

#define MOST_SLIDING_TAPS 5

VEC_INLINE void widen_vectors(lt_source_copy copy, int64_t first, int vectors) {
    for (; copy.pixels > 0; copy.pixels--, copy.from += copy.from_stride, copy.to += copy.to_stride) {
        VEC_UNROLL
        for (int64_t v = 0, i = first; v < vectors; v++, i += VEC_LANES) {
            words codes = words_of_bytes_upto(copy.from + i, vectors > 1 ? VEC_LANES : copy.channels - i);
            vec_store((float *)copy.to + i, VEC_OF_INTEGERS(codes ^ words_set(copy.flip)));
        }
    }
}

static void widen_pixels(const lt_source_copy *copy) {
    int64_t done = 0;
    for (; done + 4 * (int64_t)VEC_LANES <= copy->channels; done += 4 * (int64_t)VEC_LANES)
        widen_vectors(*copy, done, 4);
    for (; done + 2 * (int64_t)VEC_LANES <= copy->channels; done += 2 * (int64_t)VEC_LANES)
        widen_vectors(*copy, done, 2);
    if (done + VEC_LANES < copy->channels)
        widen_vectors(*copy, done + VEC_LANES, 1);
    if (done < copy->channels)
        widen_vectors(*copy, done, 1);
}

/* Writes [vectors of columns][taps][lanes], less the weights' zero points. */
static void widen_weights(const lt_integer_gemm *gemm, float *to) {
    for (int64_t column = 0, taps = gemm->segments * gemm->length; column < gemm->columns; column += VEC_LANES) {
        const int8_t *weights = gemm->weights + column / LT_PANEL * gemm->panel_bytes + column % LT_PANEL;
        vec zeros =
            gemm->weight_zeros ? vec_load_upto(gemm->weight_zeros + column, gemm->columns - column) : vec_zero();
        zeros = vec_add(zeros, vec_set(gemm->weight_shift + 0x80));
        for (int64_t tap = 0; tap < taps; tap++, to += VEC_LANES)
            vec_store(to, vec_sub(VEC_OF_INTEGERS(words_of_bytes(weights + tap * LT_PANEL) ^ words_set(0x80)), zeros));
    }
}

/* Sums one vector of columns for a tile's rows. It takes `taps` neighbouring taps at a time, and loads each input once
 * for all of them. The inputs of neighbouring rows lie `stride` times `step` bytes apart. */
VEC_INLINE void sum_tile(const lt_depthwise_operands *given, const uint8_t *window, const float *weights, int64_t count,
                         int64_t step, words *results, int taps, int stride) {
    vec sums[LT_DEPTHWISE_ROWS], factors[MOST_SLIDING_TAPS];
    clear(sums, LT_DEPTHWISE_ROWS);
    for (const int64_t *offset = given->offsets, *end = offset + count; offset < end; offset += taps) {
        const uint8_t *pixel = window + *offset;
        VEC_UNROLL
        for (int tap = 0; tap < taps; tap++, weights += VEC_LANES)
            factors[tap] = vec_load(weights);
        VEC_UNROLL
        for (int i = 0; i < (LT_DEPTHWISE_ROWS - 1) * stride + taps; i++, pixel += step) {
            vec value = vec_load((const float *)pixel);
            VEC_UNROLL
            for (int tap = 0; tap < taps; tap++)
                if (i >= tap && (i - tap) % stride == 0 && (i - tap) / stride < LT_DEPTHWISE_ROWS)
                    sums[(i - tap) / stride] = vec_accumulate(sums[(i - tap) / stride], value, factors[tap]);
        }
    }
    VEC_UNROLL
    for (int64_t r = 0; r < LT_DEPTHWISE_ROWS; r++)
        results[r * TILE_VECTORS] = INTEGERS_OF(sums[r]);
}

VEC_INLINE void sum_part(const lt_integer_gemm *gemm, const lt_integer_sums *part, words *results, int taps,
                         int stride) {
    const lt_depthwise_operands given = gemm->depthwise; /* The stores cannot alias this copy. */
    const int64_t count = gemm->segments * gemm->length, row_bytes = given.stride * given.pixel_bytes;
    const int64_t rows = part->rows, end = lt_min(part->column + TILE_COLUMNS, gemm->columns);
    const uint8_t *first = given.window + part->row * row_bytes;
    for (int64_t column = part->column; column < end; column += VEC_LANES, results++)
        for (int64_t r = 0; r < rows; r += LT_DEPTHWISE_ROWS)
            sum_tile(&given, first + r * row_bytes + column * sizeof(float), given.weights + column * count, count,
                     taps > 1 ? given.pixel_bytes : row_bytes, results + r * TILE_VECTORS, taps, stride);
}

static void multiply_depthwise(const lt_integer_gemm *gemm) {
    const int64_t stride = gemm->depthwise.stride, taps = stride <= 2 && VEC_LANES > 1 ? gemm->length : 1;
    words sums[FINISHED_ROWS * TILE_VECTORS];
    lt_integer_sums part = {.sums = sums};
    for (part.column = 0; part.column < gemm->columns; part.column += TILE_COLUMNS) {
        for (part.row = 0; part.row < gemm->rows; part.row += part.rows) {
            part.rows = lt_min(FINISHED_ROWS, gemm->rows - part.row);
            if (taps % 3 == 0)
                stride == 1 ? sum_part(gemm, &part, sums, 3, 1) : sum_part(gemm, &part, sums, 3, 2);
            else if (taps % 5 == 0 && stride == 1)
                sum_part(gemm, &part, sums, 5, 1);
            else
                sum_part(gemm, &part, sums, 1, 1);
            LT_THIS_ISA(lt_finish_integers)(gemm, &part);
        }
    }
}

const lt_integer_kernels LT_THIS_ISA(lt_integer_depthwise) = {.terms = 1,
                                                              .source_bytes = sizeof(float),
                                                              .weight_bytes = 1,
                                                              .step_cost = 1.2,
                                                              .copy_sources = widen_pixels,
                                                              .multiply = multiply_depthwise,
                                                              .widen_weights = widen_weights};

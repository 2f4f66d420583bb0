/* The depthwise kernels: a general one that reads a copied window, and sliding ones for common filters. */
#include "backends/cpu/kernels/depthwise.h"

#include "backends/cpu/kernels/simd/tile.h"

/* The width in vectors of a tile that stays within one panel. */
#define PANEL_VECTORS (VEC_LANES == 1 ? TILE_VECTORS : LT_PANEL / VEC_LANES)

VEC_INLINE void depthwise_tile(const lt_gemm *gemm, const int64_t *offsets, int64_t row, int64_t column, int rows,
                               int vectors) {
    vec sums[TILE_SUMS];
    clear(sums, rows * vectors);
    if (row + rows <= gemm->rows)
        prefetch_outputs(gemm, row, offsets_of(gemm, column), rows, vectors);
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

static void multiply(const lt_gemm *gemm, const int64_t *offsets) {
    for (int64_t column = 0; column < gemm->weights.columns; column += PANEL_VECTORS * VEC_LANES) {
        for (int64_t row = 0, rows; row < gemm->rows; row += rows) {
            rows = lt_tile_rows(gemm->rows - row);
            WITH_TILE_SIZE(depthwise_tile, PANEL_VECTORS, rows, gemm->weights.columns - column, gemm, offsets, row,
                           column);
        }
    }
}

#define MOST_SLIDING_TAPS 7

/* Loads each input once, for all the taps that read it. */
VEC_INLINE void sliding_tile(const lt_gemm *gemm, const int64_t *lines, int64_t row, int64_t column, int64_t lanes,
                             int taps, int stride, lt_dtype dtype) {
    vec sums[LT_SLIDING_PIXELS];
    clear(sums, LT_SLIDING_PIXELS);
    const float *weights =
        gemm->weights.data + (uint64_t)column / LT_PANEL * gemm->weights.stride + (uint64_t)column % LT_PANEL;
    const int64_t channel = gemm->source_offset + column;
    for (const int64_t *end = lines + gemm->segments; lines < end; lines++, weights += (int64_t)taps * LT_PANEL) {
        const float *const *pixels = gemm->sources + *lines + row * stride;
        vec factors[MOST_SLIDING_TAPS];
        VEC_UNROLL
        for (int64_t tap = 0; tap < taps; tap++)
            factors[tap] = vec_load(weights + tap * LT_PANEL);
        VEC_UNROLL
        for (int i = 0; i < (LT_SLIDING_PIXELS - 1) * stride + taps; i++) {
            vec value = vec_load_as(dtype, pixels[i], channel, lanes);
            VEC_UNROLL
            for (int tap = 0; tap < taps; tap++)
                if (i >= tap && (i - tap) % stride == 0 && (i - tap) / stride < LT_SLIDING_PIXELS)
                    sums[(i - tap) / stride] = vec_accumulate(sums[(i - tap) / stride], value, factors[tap]);
        }
    }
    if (dtype == LT_F32)
        finish(gemm, sums, row, column, LT_SLIDING_PIXELS, 1);
    else
        finish_from_copy(gemm, sums, row, column, LT_SLIDING_PIXELS, 1);
}

VEC_INLINE void slide_with(const lt_gemm *gemm, const int64_t *lines, int taps, int stride, lt_dtype dtype) {
    const int64_t columns = gemm->weights.columns, whole = columns / VEC_LANES * VEC_LANES;
    for (int64_t row = 0; row < gemm->rows; row += LT_SLIDING_PIXELS) {
        for (int64_t column = 0; column < whole; column += VEC_LANES)
            sliding_tile(gemm, lines, row, column, VEC_LANES, taps, stride, dtype);
        if (whole < columns)
            sliding_tile(gemm, lines, row, whole, columns % VEC_LANES, taps, stride, dtype);
    }
}

VEC_INLINE void slide_over(const lt_gemm *gemm, const int64_t *lines, int64_t stride, lt_dtype dtype) {
    if (gemm->length == 3)
        stride == 1 ? slide_with(gemm, lines, 3, 1, dtype) : slide_with(gemm, lines, 3, 2, dtype);
    else if (gemm->length == 5)
        stride == 1 ? slide_with(gemm, lines, 5, 1, dtype) : slide_with(gemm, lines, 5, 2, dtype);
    else
        slide_with(gemm, lines, 7, 1, dtype);
}

static void slide(const lt_gemm *gemm, const int64_t *lines, int64_t stride, lt_dtype dtype) {
    WITH_HALVES_APART(slide_over, dtype, gemm, lines, stride);
}

VEC_INLINE void copy_spans(const lt_window_fill *fill, int64_t columns, lt_dtype dtype) {
    const int64_t step = fill->step, channel = fill->channel;
    for (const lt_pixel_span *span = fill->spans, *end = span + fill->span_count; span < end; span++) {
        const void *from = span->from;
        float *to = span->to;
        for (int64_t pixel = 0, pixels = span->pixels; pixel < pixels; pixel++) {
            VEC_UNROLL
            for (int i = 0; i < LT_PANEL; i += VEC_LANES)
                vec_store(to + pixel * LT_PANEL + i, vec_load_as(dtype, from, channel + pixel * step + i, columns - i));
        }
    }
}

/* Fills those lanes of the vector at `first` whose channels lie in the input vector at `start`. It overwrites the later
 * lanes too, which further calls then fill. */
VEC_INLINE void spread_spans(const lt_window_fill *fill, int first, int64_t start, int64_t count, lt_dtype dtype) {
    const int64_t step = fill->step, inputs = fill->inputs;
    vec lanes = vec_sub(vec_load(fill->lanes + first), vec_set((float)start));
    vec_mask done = vec_lt(lanes, vec_zero());
    bool merges = vec_mask_any(done);
    for (const lt_pixel_span *span = fill->spans, *end = span + fill->span_count; span < end; span++) {
        for (int64_t input = 0, pixels = span->pixels; input < inputs; input++) {
            const int64_t channel = fill->channel + start + input;
            float *to = span->to + input * LT_PANEL + first;
            for (int64_t pixel = 0; pixel < pixels; pixel++) {
                vec values = vec_permute(vec_load_as(dtype, span->from, channel + pixel * step, count), lanes);
                float *place = to + pixel * inputs * LT_PANEL;
                vec_store(place, merges ? vec_select(done, vec_load(place), values) : values);
            }
        }
    }
}

VEC_INLINE void fill_window_from(const lt_window_fill *fill, lt_dtype dtype) {
    if (fill->lanes) {
        for (int first = 0; first < fill->columns; first += VEC_LANES) {
            int64_t end = (int64_t)fill->lanes[first + VEC_LANES - 1] + 1;
            for (int64_t start = (int64_t)fill->lanes[first]; start < end; start += VEC_LANES)
                spread_spans(fill, first, start, lt_min(VEC_LANES, end - start), dtype);
        }
    } else if (fill->columns == LT_PANEL) {
        copy_spans(fill, LT_PANEL, dtype);
    } else {
        copy_spans(fill, fill->columns, dtype);
    }
}

static void fill_window(const lt_window_fill *fill) {
    WITH_HALVES_APART(fill_window_from, fill->dtype, fill);
}

const lt_depthwise_kernels LT_THIS_ISA(lt_depthwise_kernels) = {fill_window, multiply, slide};

#include "kernels/depthwise.h"

#include "kernels/simd/tile.h"

#define PANEL_VECTORS (VEC_LANES == 1 ? TILE_VECTORS : LT_PANEL / VEC_LANES) /* of a tile within one panel */

VEC_INLINE void depthwise_tile(const lt_gemm *gemm, const int64_t *offsets, int64_t row, int64_t column, int rows,
                               int vectors) {
    vec sums[TILE_SUMS];
    clear(sums, rows * vectors);
    prefetch_outputs(gemm, row, column, rows, vectors);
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

VEC_INLINE void copy_spans(const lt_window_fill *fill, int64_t columns) {
    const int64_t step = fill->step, channel = fill->channel;
    for (const lt_window_span *span = fill->spans, *end = span + fill->span_count; span < end; span++) {
        const float *from = span->from + channel;
        float *to = span->to;
        for (int64_t pixel = 0, pixels = span->pixels; pixel < pixels; pixel++) {
            VEC_UNROLL
            for (int i = 0; i < LT_PANEL; i += VEC_LANES)
                vec_store(to + pixel * LT_PANEL + i, vec_load_upto(from + pixel * step + i, columns - i));
        }
    }
}

/* Fills those of the lanes from `first` on whose channels lie in the vector at `start`, and spoils those after them. */
static void spread_spans(const lt_window_fill *fill, int first, int64_t start, int64_t count) {
    const int64_t step = fill->step, inputs = fill->inputs;
    vec lanes = vec_sub(vec_load(fill->lanes + first), vec_set((float)start));
    vec_mask done = vec_lt(lanes, vec_zero());
    bool merges = vec_mask_any(done);
    for (const lt_window_span *span = fill->spans, *end = span + fill->span_count; span < end; span++) {
        for (int64_t input = 0, pixels = span->pixels; input < inputs; input++) {
            const float *from = span->from + fill->channel + start + input;
            float *to = span->to + input * LT_PANEL + first;
            for (int64_t pixel = 0; pixel < pixels; pixel++) {
                vec values = vec_permute(vec_load_part(from + pixel * step, (int)count), lanes);
                float *place = to + pixel * inputs * LT_PANEL;
                vec_store(place, merges ? vec_select(done, vec_load(place), values) : values);
            }
        }
    }
}

static void fill_window(const lt_window_fill *fill) {
    if (fill->lanes) {
        for (int first = 0; first < fill->columns; first += VEC_LANES) {
            int64_t end = (int64_t)fill->lanes[first + VEC_LANES - 1] + 1;
            for (int64_t start = (int64_t)fill->lanes[first]; start < end; start += VEC_LANES)
                spread_spans(fill, first, start, lt_min(VEC_LANES, end - start));
        }
    } else if (fill->columns == LT_PANEL) {
        copy_spans(fill, LT_PANEL);
    } else {
        copy_spans(fill, fill->columns);
    }
}

const lt_depthwise_kernels LT_THIS_ISA(lt_depthwise_kernels) = {fill_window, multiply};

/* The first register tile of a batch whose weights are stored as scaled integers. It widens them as it multiplies. */
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/simd/tile.h"

/* Where a tile's first vector of weights is, and how far the others are from it. */
typedef struct weights {
    const char *kept;
    float *widened;
    int64_t kept_stride, widened_stride, anchor_offset;
} weights;

VEC_INLINE weights weights_at(const lt_gemm_batch *batch, const lt_scaled_panels *kept, int64_t row, int64_t column) {
    const bool in_one_panel = VEC_LANES < LT_PANEL;
    const int64_t in_panel = column % LT_PANEL;
    const char *line = kept->data + column / LT_PANEL * kept->stride + lt_panel_offset(LT_PANEL_SCALED, row);
    return (weights){.kept = line + in_panel * sizeof(int16_t),
                     .anchor_offset = (LT_PANEL - in_panel) * (int64_t)sizeof(int16_t),
                     .widened = (float *)batch->weights.data + column / LT_PANEL * batch->weights.stride +
                                row * LT_PANEL + in_panel,
                     .kept_stride = in_one_panel ? VEC_LANES * (int64_t)sizeof(int16_t) : kept->stride,
                     .widened_stride = in_one_panel ? VEC_LANES : batch->weights.stride};
}

VEC_INLINE void add_widened_row(vec *sums, const float *const *sources, int64_t k, weights *w, int rows, int vectors) {
    vec factors[TILE_VECTORS], anchor = vec_set(*(const float *)(w->kept + w->anchor_offset));
    VEC_UNROLL
    for (int64_t v = 0; v < vectors; v++) {
        const char *integers = w->kept + v * w->kept_stride;
        if (v > 0 && VEC_LANES == LT_PANEL) /* Each vector has a panel of its own. */
            anchor = vec_set(*(const float *)(integers + w->anchor_offset));
        factors[v] = vec_load_scaled(integers, anchor);
        vec_store(w->widened + v * w->widened_stride, factors[v]);
    }
    VEC_UNROLL
    for (int r = 0; r < rows; r++) {
        VEC_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r * vectors + v] = vec_accumulate_scaled(sums[r * vectors + v], sources[r][k], factors[v]);
    }
    w->kept += lt_panel_offset(LT_PANEL_SCALED, 1);
    w->widened += LT_PANEL;
}

VEC_INLINE void widening_tiles(const lt_gemm_batch *given, const lt_scaled_panels *kept, int64_t column, int rows,
                               int vectors) {
    const lt_gemm_batch batch = *given; /* The stores cannot alias this copy. */
    weights w = weights_at(&batch, kept, batch.first * batch.segments * batch.length, column);
    for (int64_t product = batch.first; product < batch.end; product++) {
        vec sums[TILE_SUMS];
        clear(sums, rows * vectors);
        for (int64_t segment = 0, start = product * batch.source_stride; segment < batch.segments; segment++) {
            const float *sources[LT_TILE_ROWS];
            VEC_UNROLL
            for (int r = 0; r < rows; r++)
                sources[r] = batch.sources[segment * batch.table_stride + r];
            int64_t k = start, end = start + batch.length;
            for (; k + 2 <= end; k += 2) {
                add_widened_row(sums, sources, k, &w, rows, vectors);
                add_widened_row(sums, sources, k + 1, &w, rows, vectors);
            }
            if (k < end)
                add_widened_row(sums, sources, k, &w, rows, vectors);
        }
        VEC_UNROLL
        for (int64_t i = 0; i < (int64_t)rows * vectors; i++)
            vec_store(batch.outputs[i / vectors] + product * batch.output_stride + column + i % vectors * VEC_LANES,
                      sums[i]);
    }
}

static int64_t multiply_widening(const lt_gemm_batch *batch, const lt_scaled_panels *kept) {
    int64_t rows = lt_tile_rows(batch->rows);
    for (int64_t column = 0; column < batch->weights.columns; column += TILE_COLUMNS)
        WITH_TILE_SIZE(widening_tiles, TILE_VECTORS, rows, batch->weights.columns - column, batch, kept, column);
    return rows;
}

const lt_widening_kernel LT_THIS_ISA(lt_multiply_widening) = multiply_widening;

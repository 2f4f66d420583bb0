/* Products of rows of floats with packed weights: the inner loops of convolution and of matrix products.
 *
 * Weights come in panels of LT_PANEL output columns, laid out [depth][LT_PANEL] on every instruction set. */
#ifndef LT_BACKENDS_CPU_KERNELS_GEMM_H
#define LT_BACKENDS_CPU_KERNELS_GEMM_H

#include "backends/cpu/kernels/convert.h"
#include "backends/cpu/kernels/functions.h"
#include "base/integers.h"
#include "ops/product/activation.h"

#define LT_TILE_ROWS 6       /* of the tile of sums that stays in registers */
#define LT_SHORT_TILE_ROWS 4 /* of the tile for the last rows: fewer sums would only wait for each other */
#define LT_NARROW_DEPTH 512

/* Columns of packed weights. They start at a panel's first column, or else end in the panel where they start. Whole
 * vectors are read, so LT_PANEL more floats must follow each panel. */
typedef struct lt_panels {
    const float *data;
    int64_t stride; /* floats from one panel to the next */
    int64_t columns;

    /* Of weights that have been widened from 16 bits: those that will be next, to prefetch. Else NULL. */
    const char *awaited;
    int64_t awaited_stride; /* bytes */
} lt_panels;

/* outputs = activation(sources x weights + bias + addends), where each row of sources is gathered from segments. */
typedef struct lt_gemm {
    int64_t rows;

    /* [segments][table_stride] pointers, each to `length` floats from `source_offset` on. Each segment has as many
     * rows as lt_tiled_rows says. */
    const float *const *sources;
    int64_t segments, table_stride, length, source_offset;

    lt_panels weights;
    const float *upcoming; /* the panel that the caller will want next, to prefetch */

    /* One pointer for each row, to be used from `output_offset` on. `addends` may be NULL, or equal `outputs`. */
    float *const *outputs;
    const float *const *addends;
    int64_t output_offset;
    const float *bias; /* NULL, or one for each column */
    lt_activation activation;
    lt_narrowing output_type; /* what those pointers really lead to */
    lt_dtype addend_type;
} lt_gemm;

/* Many plain products, one for each point of a Winograd tile. Both tables have as many rows as lt_tiled_rows says, and
 * point to the rows of product 0. Outputs have room for whole vectors. */
typedef struct lt_gemm_batch {
    int64_t first, end; /* product */
    int64_t rows;
    const float *const *sources; /* as for lt_gemm */
    int64_t segments, table_stride, length;
    lt_panels weights; /* a panel is [products][segments][length][LT_PANEL] */
    float *const *outputs;
    int64_t source_stride, output_stride; /* floats from one product to the next */
} lt_gemm_batch;

/* Fills one panel from `columns` rows of [channels][taps] floats, and zeros. */
typedef struct lt_panel_fill {
    const float *rows[LT_PANEL];
    int64_t columns, channels, taps;
    float *panel;       /* [taps][channels][LT_PANEL] */
    int64_t tap_stride; /* floats */
} lt_panel_fill;

typedef struct lt_gemm_kernels {
    void (*multiply)(const lt_gemm *gemm);

    /* The same for a few columns and long segments, with vectors along the depth, which is LT_NARROW_DEPTH at most. */
    void (*multiply_narrow)(const lt_gemm *gemm);

    void (*multiply_batch)(const lt_gemm_batch *batch);
    void (*fill_panel)(const lt_panel_fill *fill);
} lt_gemm_kernels;

LT_DECLARE_TABLES(lt_gemm_kernels, lt_gemm_kernels);

/* `multiply` on the processor's bfloat16 dot products, where lt_isa_multiplies_pairs holds. Each float of the sources
 * and the weights stands for two neighbours along the depth. */
typedef void (*lt_pair_kernel)(const lt_gemm *gemm);
LT_DECLARE_TABLES(lt_pair_kernel, lt_multiply_pairs);

/* Panels of LT_PANEL_SCALED, from the first column of one on. */
typedef struct lt_scaled_panels {
    const char *data;
    int64_t stride; /* bytes from one to the next */
} lt_scaled_panels;

/* Takes the first tile of a batch's rows, and meanwhile widens its weights to where the batch has them, for the other
 * rows. Widening alone would only wait for the caches. Returns the rows that are done. */
typedef int64_t (*lt_widening_kernel)(const lt_gemm_batch *batch, const lt_scaled_panels *kept);
LT_DECLARE_TABLES(lt_widening_kernel, lt_multiply_widening);

/* How many rows the next tile takes. Seven or eight go faster as two short tiles. */
static inline int64_t lt_tile_rows(int64_t left) {
    bool is_short = left <= LT_SHORT_TILE_ROWS || (left > LT_TILE_ROWS && left <= 2 * LT_SHORT_TILE_ROWS);
    return is_short ? LT_SHORT_TILE_ROWS : LT_TILE_ROWS;
}

/* How many rows are computed for `rows` wanted. */
static inline int64_t lt_tiled_rows(int64_t rows) {
    return lt_max(LT_SHORT_TILE_ROWS, rows + (rows & 1));
}

#endif

/* Products of rows of floats with packed weights: the inner loops of convolution and of matrix products.
 *
 * Weights come in panels of LT_PANEL output columns, laid out [depth][LT_PANEL] on every instruction set. */
#ifndef LT_BACKENDS_CPU_KERNELS_GEMM_H
#define LT_BACKENDS_CPU_KERNELS_GEMM_H

#include "backends/cpu/kernels/convert.h"
#include "backends/cpu/kernels/functions.h"
#include "base/integers.h"
#include "ops/product/activation.h"

#define LT_TILE_ROWS 6 /* The rows of a register tile. */

/* The height of the register tile that computes the leftover rows. With fewer rows, its sums could not hide the
 * latency of a multiply-add. */
#define LT_SHORT_TILE_ROWS 4

#define LT_NARROW_DEPTH 512

/* Some columns of packed weights. Either they start at a panel's first column, or they end in the panel where they
 * start. Kernels read whole vectors, so LT_PANEL more floats must follow each panel. */
typedef struct lt_panels {
    const float *data;
    int64_t stride; /* The distance between panels, in floats. */
    int64_t columns;

    /* NULL, unless these weights were widened from 16 bits. Then it is the address of the weights that will be widened
     * next. */
    const char *prefetch;
    int64_t prefetch_stride; /* The distance between those panels, in bytes. */
} lt_panels;

/* outputs = activation(sources x weights + bias + addends), where each row of sources is gathered from segments. */
typedef struct lt_gemm {
    int64_t rows;

    /* A table of [segments][table_stride] pointers. Each leads to `length` floats from `source_offset` on. Every
     * segment has pointers for lt_tiled_rows(rows) rows. */
    const float *const *sources;
    int64_t segments, table_stride, length, source_offset;

    lt_panels weights;
    const float *upcoming; /* The panel that the caller will want next, for prefetching. */

    /* One pointer for each row, to be used from `output_offset` on. `addends` may be NULL, or equal `outputs`. */
    float *const *outputs;
    const float *const *addends;
    int64_t output_offset;
    const float *bias; /* NULL, or one for each column. */
    lt_activation activation;
    lt_narrowing output_type; /* `outputs` and `addends` may lead to 16-bit elements, as these two types say. */
    lt_dtype addend_type;
} lt_gemm;

/* A batch of matrix products without an epilogue, one for each point of a Winograd tile. The tables of sources and
 * outputs have lt_tiled_rows(rows) rows, and point to the rows of product 0. Outputs have room for whole vectors. */
typedef struct lt_gemm_batch {
    int64_t first, end; /* The range of products to compute. */
    int64_t rows;
    const float *const *sources; /* A table like that of lt_gemm. */
    int64_t segments, table_stride, length;
    lt_panels weights; /* A panel is [products][segments][length][LT_PANEL]. */
    float *const *outputs;
    int64_t source_stride, output_stride; /* The distances between products, in floats. */
} lt_gemm_batch;

/* A request to fill one panel from `columns` rows of [channels][taps] floats. Any further columns get zeros. */
typedef struct lt_panel_fill {
    const float *rows[LT_PANEL];
    int64_t columns, channels, taps;
    float *panel;       /* [taps][channels][LT_PANEL] */
    int64_t tap_stride; /* The distance between the panel's taps, in floats. */
} lt_panel_fill;

typedef struct lt_gemm_kernels {
    void (*multiply)(const lt_gemm *gemm);

    /* Does the work of `multiply` for few columns and long segments. Its vectors run along the depth, which may be at
     * most LT_NARROW_DEPTH. */
    void (*multiply_narrow)(const lt_gemm *gemm);

    void (*multiply_batch)(const lt_gemm_batch *batch);
    void (*fill_panel)(const lt_panel_fill *fill);

    /* Applies an activation that has a function to `columns` floats of each row, from `offset` on, in place. */
    void (*activate)(const lt_activation *activation, float *const *rows, int64_t count, int64_t offset,
                     int64_t columns);
} lt_gemm_kernels;

LT_DECLARE_TABLES(lt_gemm_kernels, lt_gemm_kernels);

/* The epilogue of any register tile, which the other kernels call for all but the plainest. `sums` is aligned and
 * holds [rows][vectors] vectors, which it overwrites. The tile may hang over the last row or column. */
typedef void (*lt_tile_epilogue)(const lt_gemm *gemm, float *sums, int64_t row, int64_t column, int rows, int vectors);
LT_DECLARE_TABLES(lt_tile_epilogue, lt_finish_tile);

/* Does the work of `multiply` with the processor's bfloat16 dot products, which need lt_hardware.multiplies_pairs. Each
 * float of the sources and the weights stands for two neighbours along the depth. */
typedef void (*lt_pair_kernel)(const lt_gemm *gemm);
LT_DECLARE_TABLES(lt_pair_kernel, lt_multiply_pairs);

/* Panels in the format LT_PANEL_SCALED. They start at a panel's first column. */
typedef struct lt_scaled_panels {
    const char *data;
    int64_t stride; /* The distance between panels, in bytes. */
} lt_scaled_panels;

/* Multiplies the first register tile of a batch's rows. In the same pass it widens the weights into batch->weights, for
 * the other rows to use. A separate pass for widening would only wait for the caches. Returns the number of rows that
 * are done. */
typedef int64_t (*lt_widening_kernel)(const lt_gemm_batch *batch, const lt_scaled_panels *kept);
LT_DECLARE_TABLES(lt_widening_kernel, lt_multiply_widening);

/* True if an activation is better left out of the epilogue, and applied to a block of outputs afterwards. A function is
 * too large to inline into every tile, and a call for each tile would spill its sums. */
static inline bool lt_defers_activation(const lt_activation *activation, lt_dtype output_type) {
    return activation->function && output_type == LT_F32;
}

/* The height of the next register tile, when `left` rows are left. Seven or eight rows go faster as two short tiles. */
static inline int64_t lt_tile_rows(int64_t left) {
    bool is_short = left <= LT_SHORT_TILE_ROWS || (left > LT_TILE_ROWS && left <= 2 * LT_SHORT_TILE_ROWS);
    return is_short ? LT_SHORT_TILE_ROWS : LT_TILE_ROWS;
}

/* The number of rows that the kernels compute when `rows` are wanted. */
static inline int64_t lt_tiled_rows(int64_t rows) {
    return lt_max(LT_SHORT_TILE_ROWS, rows + (rows & 1));
}

#endif

/* Sums of outer products: the inner loops of a convolution's weight gradient. Sums are kept in panels of LT_PANEL
 * columns, as packed weights are. Strides and steps count floats. */
#ifndef LT_BACKENDS_CPU_KERNELS_OUTER_H
#define LT_BACKENDS_CPU_KERNELS_OUTER_H

#include <stdbool.h>

#include "backends/cpu/kernels/gemm.h"

/* For each point, sums[row][column] gets the sum over the terms of term[row] * term[column_offset + column]. Terms and
 * sums have room for as many rows as lt_tiled_rows says, and for whole vectors of columns. */
typedef struct lt_outer_sum {
    int64_t points, count, rows, columns;
    const float *terms;
    int64_t term_stride, term_point_stride, column_offset;
    float *sums;
    int64_t panel_stride, sum_point_stride;
    bool adds; /* True if the result is added to the sums. Otherwise it overwrites them. */
} lt_outer_sum;

/* A request to transpose a panel back into rows, the inverse of lt_panel_fill. It writes the floats from `first` to
 * before `end` of each row. */
typedef struct lt_panel_unpack {
    float *rows[LT_PANEL]; /* The address of float `first` in each row. */
    int64_t columns, taps, first, end;
    const float *panel; /* [taps][channels][LT_PANEL] */
    int64_t tap_stride;
    bool adds; /* True if the panel is added to the rows. Otherwise it overwrites them. */
} lt_panel_unpack;

typedef struct lt_outer_kernels {
    void (*sum)(const lt_outer_sum *sum);

    /* Copies pixels as floats. It stores whole vectors, with zeros after the last channel. */
    void (*copy_pixels)(const lt_pixels *pixels, float *to, int64_t to_step);

    /* For each channel, adds the sum over all pixels of a * b to one row of the panels at `sums`. */
    void (*sum_depthwise)(const lt_pixels *a, const lt_pixels *b, float *sums, int64_t panel_stride);

    void (*unpack_panel)(const lt_panel_unpack *unpack);
} lt_outer_kernels;

LT_DECLARE_TABLES(lt_outer_kernels, lt_outer_kernels);

#endif

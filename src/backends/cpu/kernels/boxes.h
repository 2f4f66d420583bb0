/* The inner loops of object detectors. */
#ifndef LT_BACKENDS_CPU_KERNELS_BOXES_H
#define LT_BACKENDS_CPU_KERNELS_BOXES_H

#include <stdint.h>

#include "backends/cpu/kernels/dispatch.h"

#define LT_BATCH_BOXES 16 /* a multiple of every vector's lanes */

typedef struct lt_box {
    float lo[2], hi[2], area;
} lt_box;

/* Boxes side by side. Unused places hold zeros. */
typedef struct lt_box_batch {
    float lo[2][LT_BATCH_BOXES], hi[2][LT_BATCH_BOXES], area[LT_BATCH_BOXES];
} lt_box_batch;

/* One row or column of a feature map that a bin reads. */
typedef struct lt_bin_tap {
    int64_t offset; /* bytes */
    double weight;
} lt_bin_tap;

/* A bin reads every pair of a row and a column, with the product of their weights. */
typedef struct lt_bin {
    const char *features;
    const lt_bin_tap *rows, *columns;
    int64_t row_count, column_count, channels;
    bool maximum; /* of the weighted values, instead of their sum */
} lt_bin;

typedef struct lt_box_kernels {
    /* Whether the intersection over union of `box` with any of the first `count` boxes is above `limit` and 0. */
    bool (*overlaps_any)(const lt_box *box, const lt_box_batch *batches, int64_t count, float limit);

    /* A bin without taps gives zeros. */
    void (*pool_bin)(const lt_bin *bin, void *out);

    /* The transpose of a sum: adds the bin's gradient to its taps in `features`, which stands for the bin's own. */
    void (*spread_bin)(const lt_bin *bin, const void *gradient, char *features);
} lt_box_kernels;

LT_DECLARE_TABLES(lt_box_kernels, lt_box_table);

/* The two kernels for bins, on float64 in place of float32. */
extern const lt_box_kernels lt_double_bin_kernels;

#endif

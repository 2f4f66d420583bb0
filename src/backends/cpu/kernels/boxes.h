/* The inner loops of non-maximum suppression and RoI align. */
#ifndef LT_BACKENDS_CPU_KERNELS_BOXES_H
#define LT_BACKENDS_CPU_KERNELS_BOXES_H

#include <stdint.h>

#include "backends/cpu/kernels/dispatch.h"

#define LT_BATCH_BOXES 16 /* This is a multiple of the number of lanes in every instruction set. */

typedef struct lt_box {
    float lo[2], hi[2], area;
} lt_box;

/* Boxes as a structure of arrays. Unused entries hold zeros. */
typedef struct lt_box_batch {
    float lo[2][LT_BATCH_BOXES], hi[2][LT_BATCH_BOXES], area[LT_BATCH_BOXES];
} lt_box_batch;

/* One row or column of a feature map that a bin reads. */
typedef struct lt_bin_tap {
    int64_t offset; /* In bytes. */
    double weight;
} lt_bin_tap;

/* A bin reads every pair of a row and a column, with the product of their weights. */
typedef struct lt_bin {
    const char *features;
    const lt_bin_tap *rows, *columns;
    int64_t row_count, column_count, channels;
    bool maximum; /* True for the maximum of the weighted values, and false for their sum. */
} lt_bin;

typedef struct lt_box_kernels {
    /* True if the intersection over union of `box` with any of the first `count` boxes is above both `limit` and 0. */
    bool (*overlaps_any)(const lt_box *box, const lt_box_batch *batches, int64_t count, float limit);

    /* Writes the bin's channels to `out`. A bin without taps gives zeros. */
    void (*pool_bin)(const lt_bin *bin, void *out);

    /* The adjoint of pool_bin for a sum. Adds the bin's weighted gradient to its taps in `features`, which takes the
     * place of bin->features. */
    void (*spread_bin)(const lt_bin *bin, const void *gradient, char *features);
} lt_box_kernels;

LT_DECLARE_TABLES(lt_box_kernels, lt_box_table);

/* The float64 versions of pool_bin and spread_bin. The tables above take float32. */
extern const lt_box_kernels lt_double_bin_kernels;

#endif

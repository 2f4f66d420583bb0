/* The inner loops of RoI align and its gradient, in float64. */
#include <math.h>

#include "backends/cpu/kernels/boxes.h"

static void pool_bin(const lt_bin *bin, void *out) {
    double *pooled = out;
    bool maximum = bin->maximum && bin->row_count > 0 && bin->column_count > 0;
    for (int64_t i = 0; i < bin->channels; i++)
        pooled[i] = maximum ? -INFINITY : 0;
    for (const lt_bin_tap *row = bin->rows; row < bin->rows + bin->row_count; row++)
        for (const lt_bin_tap *column = bin->columns; column < bin->columns + bin->column_count; column++) {
            const double *pixel = (const double *)(bin->features + row->offset + column->offset);
            for (int64_t i = 0; i < bin->channels; i++) {
                double term = row->weight * column->weight * pixel[i];
                pooled[i] = !maximum ? pooled[i] + term : pooled[i] > term ? pooled[i] : term;
            }
        }
}

static void spread_bin(const lt_bin *bin, const void *gradient, char *features) {
    for (const lt_bin_tap *row = bin->rows; row < bin->rows + bin->row_count; row++)
        for (const lt_bin_tap *column = bin->columns; column < bin->columns + bin->column_count; column++) {
            double *pixel = (double *)(features + row->offset + column->offset);
            for (int64_t i = 0; i < bin->channels; i++)
                pixel[i] += row->weight * column->weight * ((const double *)gradient)[i];
        }
}

const lt_box_kernels lt_double_bin_kernels = {.pool_bin = pool_bin, .spread_bin = spread_bin};

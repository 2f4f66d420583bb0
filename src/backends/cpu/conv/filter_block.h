/* The weight gradient for a block of input and output channels, on one thread.
 *
 * The gradient is a sum of outer products. With direct sums each output pixel gives one term: its window of the input
 * times its gradient. With Winograd's method each tile gives one term at each point, and the sums are transformed back
 * to taps. That is F(taps, outputs) where the convolution uses F(outputs, taps), since the output's gradient plays the
 * part of the filter. */
#ifndef LT_BACKENDS_CPU_CONV_FILTER_BLOCK_H
#define LT_BACKENDS_CPU_CONV_FILTER_BLOCK_H

#include "backends/cpu/conv/winograd/transform.h"
#include "graph/backend.h"

/* The number of rows of sums for one input channel at each point. There is a row for each tap that no transform
 * covers. */
static inline int64_t lt_filter_rows_per_input(const lt_product *product, const lt_winograd *winograd) {
    return winograd ? winograd->depth / product->inputs : product->taps;
}

/* Where a block keeps things in its scratch. Strides and sizes count floats. */
typedef struct lt_filter_layout {
    int64_t points, rows_per_input;
    int64_t chunk;                                         /* The number of terms that are gathered at a time. */
    int64_t column_offset, term_stride, term_point_stride; /* The terms are [points][chunk][rows, columns]. */
    int64_t sum_point_stride, panel_stride;                /* The sums are [panels][points][rows][LT_PANEL]. */
    int64_t sum_floats, term_floats, spare_floats, floats;
} lt_filter_layout;

/* The layout for blocks with at most this many input and output channels. */
lt_filter_layout lt_filter_layout_of(const lt_product *product, const lt_winograd *winograd, int64_t inputs,
                                     int64_t outputs, int64_t chunk);

typedef struct lt_filter_block {
    const lt_product *product;
    const lt_winograd *winograd; /* NULL for direct sums */
    const lt_call *call;
    const lt_filter_layout *layout;
    float *scratch;
    int64_t first_input, inputs;   /* Input channels are counted within their group. */
    int64_t first_output, outputs; /* These belong to one group, unless the product is depthwise. */
    int64_t first_term, end_term;  /* Terms number the region's pixels or tiles in row-major order. */
    const lt_view *output;
    bool adds; /* True if the sums are added to the output. Otherwise they overwrite it. */
} lt_filter_block;

void lt_filter_block_run(const lt_filter_block *block);

#endif

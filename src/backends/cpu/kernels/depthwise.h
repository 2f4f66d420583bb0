/* The inner loops of a convolution in which every output channel of a panel has its own inputs. */
#ifndef LT_BACKENDS_CPU_KERNELS_DEPTHWISE_H
#define LT_BACKENDS_CPU_KERNELS_DEPTHWISE_H

#include "backends/cpu/kernels/gemm.h"

/* Evenly spaced pixels of the input, and their place in a window. */
typedef struct lt_pixel_span {
    const void *from;
    float *to;
    int64_t pixels;
} lt_pixel_span;

/* Copies pixels to [pixels][inputs][LT_PANEL]. Lane i takes `inputs` channels from `channel + lanes[i]` on. */
typedef struct lt_window_fill {
    const lt_pixel_span *spans;
    int64_t span_count, step; /* elements between pixels */
    int64_t channel, columns, inputs;
    const float *lanes; /* LT_PANEL whole numbers that never fall; NULL for 0, 1, 2... with one input */
    lt_dtype dtype;     /* of the input */
} lt_window_fill;

/* The outputs of a tile that slides along a line: with a line of taps and one input, they fill 16 registers. */
#define LT_SLIDING_PIXELS 7

/* Whether there is a sliding kernel for lines of so many taps. */
static inline bool lt_slides(int64_t taps, int64_t stride) {
    return (taps == 3 || taps == 5 || taps == 7) && stride <= 2;
}

typedef struct lt_depthwise_kernels {
    void (*fill_window)(const lt_window_fill *fill);

    /* For at most one panel, and one segment of `length` terms. A term has a value for each column: the LT_PANEL floats
     * at its offset from the row's pointer. */
    void (*multiply)(const lt_gemm *gemm, const int64_t *offsets);

    /* For one line of outputs, each channel of which has one input. Each segment is a line of `length` taps, whose
     * input pixels are listed in `sources` from its entry in `lines` on, for a whole number of tiles. They are
     * kept as `dtype`. */
    void (*slide)(const lt_gemm *gemm, const int64_t *lines, int64_t stride, lt_dtype dtype);
} lt_depthwise_kernels;

LT_DECLARE_TABLES(lt_depthwise_kernels, lt_depthwise_kernels);

#endif

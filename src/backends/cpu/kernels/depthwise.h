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

/* A request to copy pixels to [pixels][inputs][LT_PANEL]. Lane i takes `inputs` channels from `channel + lanes[i]`
 * on. */
typedef struct lt_window_fill {
    const lt_pixel_span *spans;
    int64_t span_count, step; /* `step` is the number of elements from one pixel to the next. */
    int64_t channel, columns, inputs;

    /* LT_PANEL whole numbers that never decrease. NULL stands for 0, 1, 2 and so on, and requires that `inputs` is
     * 1. */
    const float *lanes;

    lt_dtype dtype; /* The input's type. */
} lt_window_fill;

/* The outputs in one tile of a sliding kernel. Together with a line of taps and one input, they fit in 16 registers. */
#define LT_SLIDING_PIXELS 7

/* Whether there is a sliding kernel for lines of so many taps. */
static inline bool lt_slides(int64_t taps, int64_t stride) {
    return ((taps == 3 || taps == 5) && stride <= 2) || (taps == 7 && stride == 1);
}

typedef struct lt_depthwise_kernels {
    void (*fill_window)(const lt_window_fill *fill);

    /* The general kernel. It takes at most one panel, and one segment of `length` terms. A term has a value for each
     * column. Those are the LT_PANEL floats at the term's offset from the row's pointer. */
    void (*multiply)(const lt_gemm *gemm, const int64_t *offsets);

    /* The sliding kernel. It computes one line of outputs, and each channel has one input. Each segment is a line of
     * `length` taps. `lines` says where in gemm->sources the pointers to a segment's input pixels start, and there must
     * be enough of them for a whole number of tiles. The pixels have the type `dtype`. */
    void (*slide)(const lt_gemm *gemm, const int64_t *lines, int64_t stride, lt_dtype dtype);
} lt_depthwise_kernels;

LT_DECLARE_TABLES(lt_depthwise_kernels, lt_depthwise_kernels);

#endif

/* Turns a call's views and region into a kernel's arguments. */
#ifndef LT_BACKENDS_CUDA_KERNELS_COMMON_VIEWS_H
#define LT_BACKENDS_CUDA_KERNELS_COMMON_VIEWS_H

#include "backends/cuda/kernels/common/arguments.h"
#include "graph/backend.h"

/* A view that is indexed as the whole tensor is. */
lt_cuda_view lt_cuda_view_of(const lt_view *view, lt_dtype dtype);

/* The same for one of a call's inputs, with its axes of size 1 broadcast. */
lt_cuda_view lt_cuda_input(const lt_call *call, int input);

/* These give views whose indices count from the corner of the call's region. */
lt_cuda_view lt_cuda_input_in_region(const lt_call *call, int input);
lt_cuda_view lt_cuda_output_in_region(const lt_call *call);
lt_cuda_view lt_cuda_carry_in_region(const lt_call *call); /* Its data is NULL if the call has no carry. */

/* A view of memory that holds exactly `extent`, in row-major order. */
lt_cuda_view lt_cuda_dense(void *data, const lt_shape *extent, int64_t element_bytes, lt_dtype dtype);

/* Makes the index `first` along an axis the view's index 0. */
void lt_cuda_shift(lt_cuda_view *view, int axis, int64_t first);

/* Does that on every axis of the region. */
void lt_cuda_shift_to(lt_cuda_view *view, const lt_region *region);

/* Makes every index along an axis stand for index 0. */
void lt_cuda_broadcast(lt_cuda_view *view, int axis);

/* Axis i of the result is axis order[i] of the view. */
lt_cuda_view lt_cuda_permuted(const lt_cuda_view *view, int rank, const int *order);

/* Drops the axes of size 1, and joins neighbouring axes where all the views allow it, so that a kernel divides less.
 * Changes the views, and returns the new extent, which has at least one axis. */
lt_shape lt_cuda_fold(const lt_shape *extent, lt_cuda_view *views, int count);

/* Returns `most`, a power of two, or the largest smaller one with which no ring wraps among a position's lanes. */
int lt_cuda_unbroken_lanes(const lt_shape *extent, const lt_cuda_view *views, int count, int most);

/* The most lanes that make an aligned word in each of the views, at every position. The views have one type. */
int lt_cuda_word_lanes(const lt_shape *extent, const lt_cuda_view *views, int count);

lt_cuda_divisor lt_cuda_divisor_of(int64_t value);
lt_cuda_box lt_cuda_box_of(const lt_shape *extent, int lanes);
lt_cuda_word lt_cuda_repeated(const void *element, int bytes);

/* The least exponent whose power of two is at least `count`, but no more than `most`. */
static inline int lt_cuda_bits_for(int64_t count, int most) {
    int bits = 0;
    while (bits < most && INT64_C(1) << bits < count)
        bits++;
    return bits;
}

#endif

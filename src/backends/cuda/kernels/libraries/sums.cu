/* Sums a few elements of a convolution or of its filters' gradient again, to judge what cuDNN has made of them. */
#include "backends/cuda/kernels/common/elements.cuh"
#include "backends/cuda/kernels/libraries/arguments.h"
#include "backends/cuda/kernels/product/sums.cuh"

using arguments = lt_cuda_sums_arguments;

INLINE float element(const arguments &a, const char *tensor, i64 index) {
    return load<float>(tensor + index * (a.dtype == LT_F32 ? 4 : 2), a.dtype);
}

INLINE i64 volume(const int64_t *sizes) {
    return sizes[0] * sizes[1] * sizes[2];
}

INLINE i64 term_count(const arguments &a) {
    return a.for_filters ? a.samples * volume(a.output) : volume(a.taps) * a.inputs + 2;
}

/* The input's pixel that a tap reads for a pixel of the output, or -1 for padding. */
INLINE i64 source_pixel(const arguments &a, i64 pixel, i64 tap) {
    i64 source = 0, step = 1;
    for (int axis = 2; axis >= 0; axis--) {
        const i64 at = pixel % a.output[axis] * a.stride[axis] + tap % a.taps[axis] * a.dilation[axis] - a.pad[axis];
        if (at < 0 || at >= a.input[axis])
            return -1;
        source += at * step;
        step *= a.input[axis];
        pixel /= a.output[axis];
        tap /= a.taps[axis];
    }
    return source + pixel * step;
}

/* One term of an element of the result. The last two of a convolution's are its bias and its residual. */
RARE float term(const arguments &a, i64 index, i64 number) {
    const i64 depth = volume(a.taps) * a.inputs, columns = a.groups * a.outputs;
    const i64 column = a.for_filters ? index / depth : index % columns;
    const i64 pixel = a.for_filters ? number : index / columns, place = a.for_filters ? index % depth : number;
    if (place == depth)
        return a.bias ? element(a, a.bias, column) : 0;
    if (place > depth)
        return a.residual ? element(a, a.residual, index) : 0;
    const i64 source = source_pixel(a, pixel, place / a.inputs);
    const float x =
        source < 0 ? 0 : element(a, a.x, (source * a.groups + column / a.outputs) * a.inputs + place % a.inputs);
    return x * (a.for_filters ? element(a, a.y, pixel * columns + column) : element(a, a.w, column * depth + place));
}

INLINE float result(const arguments &a, i64 index) {
    return element(a, a.for_filters ? a.w : a.y, index);
}

/* Mistakes gather at borders, so along each axis half of all picks lie at one of its ends. */
INLINE i64 pick(const arguments &a, u64 random) {
    const int64_t *middle = a.for_filters ? a.taps : a.output;
    const i64 columns = a.groups * a.outputs;
    i64 index = 0;
    for (int axis = 0; axis < 5; axis++) {
        const i64 size = axis == 0   ? (a.for_filters ? columns : a.samples)
                         : axis == 4 ? (a.for_filters ? a.inputs : columns)
                                     : middle[axis - 1];
        random = (random ^ random >> 29) * 0xbf58476d1ce4e5b9ULL + 0x9e3779b97f4a7c15ULL;
        index = index * size + (random >> 62 == 0 ? 0 : random >> 62 == 1 ? size - 1 : (i64)(random >> 20) % size);
    }
    return index;
}

/* A misplaced or missing term changes a sum by a good part of the root of its terms' squares. The bound lies well below
 * that, and above what rounding to bfloat16 and a long sum in float32 can do. */
INLINE u32 judge(const arguments &a, float got, double sum, double squares) {
    const double size = fabs(sum) + 4 * sqrt(squares), largest = a.dtype == LT_F16 ? 6e4 : 1e37;
    const double smallest = a.dtype == LT_F16 ? 1e-6 : 1e-30;
    if (!(size < largest))
        return 0;
    const double bound = (0x1p-7 + 0x1p-24 * (double)term_count(a)) * size + smallest;
    return (fabs(got - sum) <= bound ? 0 : LT_CUDA_SUM_IS_WRONG) | (size > 100 * smallest ? LT_CUDA_SUM_IS_TELLING : 0);
}

/* Each block tries one element. */
KERNEL(try_sums, arguments) {
    __shared__ double sums[THREADS], squares[THREADS];
    const i64 index = pick(a, blockIdx.x + 1), terms = term_count(a);
    double sum = 0, square = 0;
    for (i64 number = threadIdx.x; number < terms; number += THREADS) {
        const double value = term(a, index, number);
        sum += value;
        square += value * value;
    }
    sums[threadIdx.x] = sum;
    squares[threadIdx.x] = square;
    __syncthreads();
    if (threadIdx.x > 0)
        return;
    for (int other = 1; other < THREADS; other++) {
        sum += sums[other];
        square += squares[other];
    }
    atomicOr(a.verdict, judge(a, result(a, index), sum, square));
}

/* cuDNN rounds a sum that is too large for float16 to infinity, and says nothing. An infinity whose terms have a finite
 * sum in float32 is such an overflow. Any other came with the data. */
KERNEL(find_overflows, arguments) {
    const i64 index = thread_number();
    if (index >= a.count || is_finite(result(a, index)))
        return;
    float sum = 0;
    for (i64 number = 0, terms = term_count(a); number < terms && is_finite(sum); number++)
        sum += term(a, index, number);
    if (is_finite(sum))
        report(a.reporter, LT_CUDA_OVERFLOW);
}

KERNEL(add_tile, lt_cuda_tile_arguments) {
    i64 row = thread_number();
    const i64 column = divide(row, a.columns);
    if (row >= a.rows)
        return;
    i64 input = a.skipped + column;
    const i64 tap = divide(input, a.taps), from = (row * a.taps.value + tap) * a.inputs + input;
    add_to_sums(a.sums, row, column, load<float>(a.tile + from * (a.dtype == LT_F32 ? 4 : 2), a.dtype));
}

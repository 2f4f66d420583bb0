/* The gradient of a convolution's weights, without tensor cores. */
#include "backends/cuda/kernels/product/sums.cuh"
#include "backends/cuda/kernels/product/tile.cuh"
#include "backends/cuda/kernels/product/windows.cuh"

using arguments = lt_cuda_filter_gradient_arguments;

INLINE void write_slab(const arguments &a, i64 slab, i64 output, i64 column, float value) {
    output -= a.first_output;
    column -= a.first_column;
    if (a.slabs > 1)
        a.partials[(slab * a.outputs.value + output) * a.columns.value + column] = value;
    else
        add_to_sums(a.sums, output, column, value);
}

/* Finds a pixel's gradient, and the input under one of its taps. Returns false if that is padding. */
INLINE bool find_terms(const arguments &a, i64 pixel, const tap &t, i64 output, i64 channel, char *&gradient,
                       char *&source) {
    gradient = a.gradient.data + output * a.gradient.stride[a.windows.channel_axis];
    const window under =
        window_of(a.windows, pixel, [&](int axis, i64 index) { gradient += offset(a.gradient, axis, index); });
    return find_source(a.windows, under, t, channel, source);
}

/* A tile's columns go through the channels of one tap before the next, since those are neighbours in the input. */
KERNEL(sum_tiles, lt_cuda_filter_gradient_arguments) {
    __shared__ panel<float> gradients, inputs;
    const lt_cuda_windows &w = a.windows;
    i64 slab = blockIdx.x;
    i64 tap_number = divide(slab, a.column_tiles) * TILE_QUADS + own_column() / QUAD;
    const i64 output_tile = divide(slab, a.output_tiles), group = a.first_group + divide(slab, a.groups);
    const i64 first_output = greater(a.first_output, group * w.outputs.value) + output_tile * TILE;
    const i64 end_output = lesser(a.end_output, (group + 1) * w.outputs.value);
    if (first_output >= end_output)
        return;
    const i64 input = a.first_input + divide(tap_number, a.quads) * QUAD;
    const int input_lanes = tap_number < w.taps ? lanes_before(input, a.end_input) : 0;
    const int output_lanes = lanes_before(first_output + own_column(), end_output);
    const tap t = tap_of(w, tap_number);
    const i64 end = lesser((slab + 1) * a.slab_pixels, w.rows.count);
    square<float> sums = {};
    for (i64 first = slab * a.slab_pixels; first < end; first += STEP) {
        const i64 pixel = first + inputs.term();
        char *gradient, *source;
        const bool inside =
            find_terms(a, pixel, t, first_output + own_column(), group * w.inputs + input, gradient, source);
        gradients.put_across(load_quad<float>(gradient, a.gradient.stride[w.channel_axis],
                                              pixel < end ? output_lanes : 0, a.gradient.dtype));
        inputs.put_across(load_quad<float>(source, w.input.stride[w.channel_axis],
                                           pixel < end && inside ? input_lanes : 0, w.input.dtype));
        multiply_panels(gradients, 0, inputs, sums);
    }
#pragma unroll
    for (int i = 0; i < QUAD * QUAD; i++) {
        const i64 output = first_output + own_row() + i / QUAD, column = (input + i % QUAD) * w.taps + tap_number;
        if (output < end_output && i % QUAD < input_lanes && column >= a.first_column && column < a.end_column)
            write_slab(a, slab, output, column, sums.rows[i / QUAD].at[i % QUAD]);
    }
}

/* For groups too narrow to fill a tile. A thread takes one sum of one slab, and its neighbours take the next output
 * channels. */
KERNEL(sum_each, lt_cuda_filter_gradient_arguments) {
    const lt_cuda_windows &w = a.windows;
    i64 slab = thread_number();
    const i64 output = a.first_output + divide(slab, a.outputs), column = a.first_column + divide(slab, a.columns);
    if (slab >= a.slabs)
        return;
    i64 channel = column;
    const tap t = tap_of(w, divide(channel, a.taps));
    channel += quotient(output, w.outputs) * w.inputs;
    const i64 end = lesser((slab + 1) * a.slab_pixels, w.rows.count);
    float sum = 0;
    for (i64 first = slab * a.slab_pixels; first < end; first += TILE) {
        float part = 0;
        for (i64 pixel = first; pixel < lesser(first + TILE, end); pixel++) {
            char *gradient, *source;
            const bool inside = find_terms(a, pixel, t, output, channel, gradient, source);
            part = fmaf(load<float>(gradient, a.gradient.dtype), inside ? load<float>(source, w.input.dtype) : 0, part);
        }
        sum += part;
    }
    write_slab(a, slab, output, column, sum);
}

KERNEL(add_slabs, lt_cuda_filter_gradient_arguments) {
    i64 output = thread_number();
    const i64 column = divide(output, a.columns), size = a.outputs.value * a.columns.value;
    if (output >= a.outputs.value)
        return;
    double sum = 0;
#pragma unroll 8
    for (i64 slab = 0; slab < a.slabs; slab++)
        sum += a.partials[slab * size + thread_number()];
    add_to_sums(a.sums, output, column, (float)sum);
}

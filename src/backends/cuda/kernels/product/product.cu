/* Convolutions and matrix products as one implicit matrix product, without tensor cores. The setting NUMBER is the type
 * of the sums: float, double, or int for operands of 8 bits. */
#include "backends/cuda/kernels/product/epilogue.cuh"
#include "backends/cuda/kernels/product/tile.cuh"
#include "backends/cuda/kernels/product/windows.cuh"

using arguments = lt_cuda_product_arguments;

/* The zero point of an operand's element `index`. Only integers have one. */
INLINE NUMBER zero_at(const float *zeros, i64 index) {
    return same<NUMBER, int> && zeros ? (NUMBER)zeros[index] : 0;
}

/* The lanes from `count` on are 0. */
INLINE quad<NUMBER> load_terms(const lt_cuda_view &view, int axis, const char *at, int count, NUMBER zero) {
    quad<NUMBER> terms = load_quad<NUMBER>(at, view.stride[axis], count, view.dtype);
#pragma unroll
    for (int i = 0; i < QUAD; i++)
        if (same<NUMBER, int> && i < count)
            terms.at[i] -= zero;
    return terms;
}

/* One row's window and one column's weights. A quad of their terms is one tap's, so the depth is taps times quads. */
struct operands {
    window under;
    char *weights;
    i64 first_channel;
    NUMBER input_zero, weight_zero;

    INLINE operands(const arguments &a, i64 row, i64 group, i64 column) {
        weights = a.weights.data + offset(a.weights, a.column_axis, column) + group * a.group_gap;
        under = window_of(a.windows, row, [&](int axis, i64 index) {
            weights += axis < a.batch_axes ? offset(a.weights, axis, index) : 0;
        });
        first_channel = group * a.windows.inputs;
        input_zero = zero_at(a.epilogue.input_zero, 0);
        weight_zero = zero_at(a.epilogue.weight_zeros, column);
    }

    INLINE void read(const arguments &a, i64 depth, quad<NUMBER> &left, quad<NUMBER> &right) const {
        const lt_cuda_windows &w = a.windows;
        const i64 input = divide(depth, a.quads) * QUAD;
        const int count = depth < w.taps ? lanes_before(input, w.inputs) : 0;
        const tap t = tap_of(w, depth);
        char *source, *weight = weights + input * a.weights.stride[w.channel_axis];
#pragma unroll
        for (int i = 0; i < LT_CUDA_WINDOW_AXES; i++)
            weight += i < w.count ? offset(a.weights, i + 1, t.along[i]) : 0;
        const bool inside = find_source(w, under, t, first_channel + input, source);
        left = load_terms(w.input, w.channel_axis, source, inside ? count : 0, input_zero);
        right = load_terms(a.weights, w.channel_axis, weight, count, weight_zero);
    }
};

INLINE void finish_row(const arguments &a, i64 row, i64 column, int count, const quad<NUMBER> &sums) {
    row_places places = {a.epilogue.output.data, a.epilogue.residual.data};
    walk(a.windows.rows, row, [&](int axis, i64 index) { places.advance(a.epilogue, axis, index); });
    finish(a.epilogue, places, a.windows.channel_axis, column, count, sums);
}

/* A line beyond the tile's last repeats that one, and its sums are dropped. */
KERNEL(multiply_tiles, lt_cuda_product_arguments) {
    __shared__ panel<NUMBER> rows, columns;
    i64 batch = blockIdx.x;
    const i64 column_tile = divide(batch, a.column_tiles), group = a.first_group + divide(batch, a.groups);
    const i64 row_tile = divide(batch, a.row_tiles), outputs = a.windows.outputs.value;
    const i64 first_row = batch * a.batch_rows + row_tile * TILE, end_row = (batch + 1) * a.batch_rows;
    const i64 first_column = greater(a.first_column, group * outputs) + column_tile * TILE;
    const i64 end_column = lesser(a.end_column, (group + 1) * outputs);
    if (first_column >= end_column)
        return;
    const operands own(a, lesser(first_row + rows.line(), end_row - 1), group,
                       lesser(first_column + columns.line(), end_column - 1));
    square<NUMBER> sums = {};
    for (i64 depth = 0; depth < a.windows.taps * a.quads.value; depth += STEP / QUAD) {
        quad<NUMBER> left, right;
        own.read(a, depth + rows.term_quad(), left, right);
        rows.put_along(left);
        columns.put_along(right);
        multiply_panels(rows, 0, columns, sums);
    }
    const i64 row = first_row + own_row(), column = first_column + own_column();
#pragma unroll
    for (int i = 0; i < QUAD; i++)
        if (row + i < end_row && column < end_column)
            finish_row(a, row + i, column, lanes_before(column, end_column), sums.rows[i]);
}

/* For groups too narrow to fill a tile. A thread takes one output, and its neighbours take the next columns. */
KERNEL(multiply_each, lt_cuda_product_arguments) {
    i64 row = thread_number();
    const i64 column = a.first_column + divide(row, a.columns);
    if (row >= a.windows.rows.count)
        return;
    const operands own(a, row, quotient(column, a.windows.outputs), column);
    quad<NUMBER> sums = {};
    for (i64 depth = 0; depth < a.windows.taps * a.quads.value; depth++) {
        quad<NUMBER> left, right;
        own.read(a, depth, left, right);
#pragma unroll
        for (int i = 0; i < QUAD; i++)
            sums.at[i] = multiply_add(left.at[i], right.at[i], sums.at[i]);
    }
#pragma unroll
    for (int i = 1; i < QUAD; i++)
        sums.at[0] = multiply_add(sums.at[i], (NUMBER)1, sums.at[0]);
    finish_row(a, row, column, 1, sums);
}

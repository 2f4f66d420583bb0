/* Copies between views, with or without a change of layout or of the floating-point type. */
#include "backends/cuda/kernels/common/elements.cuh"
#include "backends/cuda/kernels/copy/arguments.h"

INLINE int locate(const lt_cuda_copy_arguments &a, char *&to, char *&from) {
    to = a.to.data;
    from = a.from.data;
    return walk(a.box, thread_number(), [&](int axis, i64 index) {
        to += offset(a.to, axis, index);
        from += offset(a.from, axis, index);
    });
}

KERNEL(copy_words, lt_cuda_copy_arguments) {
    if (thread_number() >= a.box.count)
        return;
    char *to, *from;
    locate(a, to, from);
    move_word(to, from, a.word_bytes);
}

KERNEL(convert, lt_cuda_copy_arguments) {
    if (thread_number() >= a.box.count)
        return;
    char *to, *from;
    const int last = a.box.rank - 1, count = locate(a, to, from);
    const quad<float> values = load_quad<float>(from, a.from.stride[last], count, a.from.dtype);
    store_quad(to, a.to.stride[last], count, a.to.dtype, values, a.reporter);
}

/* In a tile, an element is its own bits, or those of a float if it is being converted. */
INLINE u64 read_bits(const lt_cuda_copy_arguments &a, const char *at) {
    if (a.from.dtype != a.to.dtype)
        return __float_as_uint(load<float>(at, a.from.dtype));
    const int bytes = a.word_bytes;
    return bytes == 4   ? *(const u32 *)at
           : bytes == 2 ? *(const u16 *)at
           : bytes == 1 ? *(const u8 *)at
                        : *(const u64 *)at;
}

INLINE void write_bits(const lt_cuda_copy_arguments &a, char *at, u64 bits) {
    if (a.from.dtype != a.to.dtype)
        store(at, a.to.dtype, __uint_as_float((u32)bits), a.reporter);
    else
        fill_word(at, {{bits, 0}}, a.word_bytes);
}

/* A block takes a tile through shared memory, so that both its reads and its writes are coalesced. */
KERNEL(transpose, lt_cuda_copy_arguments) {
    constexpr int ELEMENTS = 1 << LT_CUDA_TILE_BITS;
    __shared__ u64 tile[ELEMENTS + ELEMENTS / 2]; /* Each row has a spare element, against bank conflicts. */
    const int last = a.box.rank - 1, row_bits = LT_CUDA_TILE_BITS - a.column_bits, pitch = (1 << a.column_bits) + 1;
    char *to = a.to.data, *from = a.from.data;
    i64 first_row = 0, first_column = 0;
    walk(a.box, blockIdx.x, [&](int axis, i64 index) {
        if (axis == last) {
            first_column = index << a.column_bits;
        } else if (axis == last - 1) {
            first_row = index << row_bits;
        } else {
            to += offset(a.to, axis, index);
            from += offset(a.from, axis, index);
        }
    });
    const auto within = [&](int row, int column) {
        return first_row + row < a.rows && first_column + column < a.columns;
    };
    const auto place = [&](const lt_cuda_view &view, int row, int column) {
        return offset(view, last - 1, first_row + row) + offset(view, last, first_column + column);
    };
#pragma unroll
    for (int turn = 0; turn < ELEMENTS / THREADS; turn++) {
        const int i = turn * THREADS + threadIdx.x, row = i & ((1 << row_bits) - 1), column = i >> row_bits;
        if (within(row, column))
            tile[row * pitch + column] = read_bits(a, from + place(a.from, row, column));
    }
    __syncthreads();
#pragma unroll
    for (int turn = 0; turn < ELEMENTS / THREADS; turn++) {
        const int i = turn * THREADS + threadIdx.x, row = i >> a.column_bits, column = i & (pitch - 2);
        if (within(row, column))
            write_bits(a, to + place(a.to, row, column), tile[row * pitch + column]);
    }
}

KERNEL(reshape, lt_cuda_reshape_arguments) {
    if (thread_number() >= a.box.count)
        return;
    char *to = a.to.data;
    i64 place = a.first;
    walk(a.box, thread_number(), [&](int axis, i64 index) {
        to += offset(a.to, axis, index);
        place += index * a.places.stride[axis];
    });
    move_word(to, address(a.from, a.input_box, place >> a.word_bits), a.word_bytes);
}

KERNEL(concat, lt_cuda_concat_arguments) {
    if (thread_number() >= a.box.count)
        return;
    const i64 along = index_along(a.box, thread_number(), a.axis);
    int part = 0;
    while (along >= a.ends[part])
        part++;
    char *to = a.views[0].data, *from = a.views[1 + part].data;
    walk(a.box, thread_number(), [&](int axis, i64 index) {
        to += offset(a.views[0], axis, index);
        from += offset(a.views[1 + part], axis, index);
    });
    move_word(to, from, a.word_bytes);
}

/* A thread moves the words that lie a whole number of shifts apart, in order. So no two threads touch the same word,
 * although the two ranges overlap. */
KERNEL(slide, lt_cuda_slide_arguments) {
    i64 row = thread_number();
    const i64 chain = divide(row, a.chains);
    if (row >= a.rows)
        return;
    char *start = a.data + row * a.pitch;
    for (i64 at = chain * a.word_bytes; at < a.bytes; at += a.shift)
        move_word(start + at, start + at + a.shift, (int)a.word_bytes);
}

/* The primitives whose elements depend only on their positions. */
#include "backends/cuda/kernels/common/elements.cuh"
#include "backends/cuda/kernels/common/random.cuh"
#include "backends/cuda/kernels/elementwise/arguments.h"

template <class T, class Value> INLINE void write_sequence(const lt_cuda_sequence_arguments &a, Value value_at) {
    if (thread_number() >= a.box.count)
        return;
    char *out = a.output.data;
    i64 position = a.first;
    const int last = a.box.rank - 1, count = walk(a.box, thread_number(), [&](int axis, i64 index) {
                                         out += offset(a.output, axis, index);
                                         position += index * a.positions.stride[axis];
                                     });
    quad<T> values;
#pragma unroll
    for (int i = 0; i < QUAD; i++)
        values.at[i] = value_at(position + i * a.positions.stride[last]);
    store_lanes(out, a.output.stride[last], count, values);
}

KERNEL(count_up, lt_cuda_sequence_arguments) {
    write_sequence<i64>(a, [](i64 position) { return position; });
}

KERNEL(draw, lt_cuda_sequence_arguments) {
    const u64 stream = random_stream(*a.seed, a.stream);
    write_sequence<float>(a, [=](i64 position) { return uniform(stream, position); });
}

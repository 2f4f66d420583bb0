/* Follows indices along one axis. */
#include "backends/cuda/kernels/common/elements.cuh"
#include "backends/cuda/kernels/index/arguments.h"

/* After an index that is out of range, the output is left as it was. */
KERNEL(gather, lt_cuda_index_arguments) {
    if (thread_number() >= a.box.count)
        return;
    char *out = a.output.data, *data = a.data.data, *indices = a.indices.data;
    walk(a.box, thread_number(), [&](int axis, i64 index) {
        out += offset(a.output, axis, index);
        indices += offset(a.indices, axis, index);
        data += axis == a.axis ? 0 : offset(a.data, axis, index);
    });
    const i64 index = a.byte_indices ? *(const u8 *)indices : checked_index(*(const i64 *)indices, a.size, a.reporter);
    if (index >= 0)
        move_word(out, data + offset(a.data, a.axis, index), a.word_bytes);
}

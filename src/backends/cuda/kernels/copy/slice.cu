/* Crops, pads, flips, strides, tiles and broadcasts. */
#include "backends/cuda/kernels/copy/border.cuh"

KERNEL(slice, lt_cuda_slice_arguments) {
    if (thread_number() >= a.box.count)
        return;
    char *to = a.to.data, *from = a.from.data;
    bool filled = false;
    walk(a.box, thread_number(), [&](int axis, i64 index) {
        const i64 source = source_of(a.axes[axis], index, a.border);
        to += offset(a.to, axis, index);
        from += offset(a.from, axis, source);
        filled |= source < 0;
    });
    if (filled)
        fill_word(to, a.fill, a.word_bytes);
    else
        move_word(to, from, a.word_bytes);
}

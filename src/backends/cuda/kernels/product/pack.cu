/* Packs filters. It needs the setting NUMBER. */
#include "backends/cuda/kernels/common/elements.cuh"
#include "backends/cuda/kernels/product/arguments.h"

KERNEL(pack_filters, lt_cuda_pack_arguments) {
    if (thread_number() >= a.box.count)
        return;
    char *to = a.packed.data, *from = a.weights.data;
    bool is_used = true;
    const int last = a.box.rank - 1, count = walk(a.box, thread_number(), [&](int axis, i64 index) {
                                         to += offset(a.packed, axis, index);
                                         if (axis == 0) {
                                             i64 series = a.first_place + index;
                                             const i64 place = divide(series, a.series_places);
                                             is_used = place < a.series;
                                             index = series * a.series + place;
                                         }
                                         from += offset(a.weights, axis, index);
                                     });
    quad<NUMBER> values = {};
#pragma unroll
    for (int i = 0; i < QUAD; i++)
        if (is_used && i < count)
            values.at[i] = load<NUMBER>(from + i * a.weights.stride[last], a.weights.dtype);
    store_quad(to, a.packed.stride[last], count, a.packed.dtype, values, a.reporter);
}

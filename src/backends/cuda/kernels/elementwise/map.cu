/* Evaluates a formula for each element. Its settings are those of formula/code.h, and LANES. */
#include "backends/cuda/kernels/common/functions.cuh"
#include "backends/cuda/kernels/elementwise/arguments.h"

#define LOAD(number, type, steady)                                                                                     \
    const auto input##number = load_lanes<type, LANES>(at[1 + number], a.views[1 + number].stride[last], count);
#define PICK(number, type, steady) const type x##number = input##number.at[lane];
#define DECLARE(number, type, value, accumulator) lanes<type, LANES> results = {};
#define KEEP(number, type, value, accumulator) results.at[lane] = value;

KERNEL(map, lt_cuda_map_arguments) {
    if (thread_number() >= a.box.count)
        return;
    char *at[1 + INPUTS];
#pragma unroll
    for (int i = 0; i <= INPUTS; i++)
        at[i] = a.views[i].data;
    const int last = a.box.rank - 1, count = walk(a.box, thread_number(), [&](int axis, i64 index) {
#pragma unroll
                                         for (int i = 0; i <= INPUTS; i++)
                                             at[i] += offset(a.views[i], axis, index);
                                     });
    EACH_INPUT(LOAD)
    EACH_RESULT(DECLARE)
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        if (lane < count) {
            EACH_INPUT(PICK)
            TERMS
            EACH_RESULT(KEEP)
        }
    }
    store_lanes(at[0], a.views[0].stride[last], count, results);
}

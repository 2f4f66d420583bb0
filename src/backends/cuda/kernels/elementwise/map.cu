/* A fused map. map.c writes its settings from the node's expression:
 *
 *     INPUTS, LANES    numbers
 *     EACH_INPUT(X)    X(number, type) for each input
 *     TERMS            a statement for each term. Input 0 is x0, term 0 is t0, and the last term is also `result`.
 *     RESULT           the type of the last term */
#include "backends/cuda/kernels/common/functions.cuh"
#include "backends/cuda/kernels/elementwise/arguments.h"

#define LOAD(number, type)                                                                                             \
    const auto input##number = load_lanes<type, LANES>(at[1 + number], a.views[1 + number].stride[last], count);
#define PICK(number, type) const type x##number = input##number.at[lane];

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
    lanes<RESULT, LANES> results = {};
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        if (lane < count) {
            EACH_INPUT(PICK)
            TERMS
            results.at[lane] = result;
        }
    }
    store_lanes(at[0], a.views[0].stride[last], count, results);
}

/* The loop that measures the processor's peak rate of multiply-adds. */
#include "backends/cpu/kernels/limit.h"

#include "backends/cpu/kernels/simd/vec.h"

/* The number of independent chains of multiply-adds. They are enough to hide the latency of every pipeline, and few
 * enough to stay in registers. */
#define CHAINS (VEC_REGISTERS - 4)

static float spin(int64_t repeats, float factor) {
    vec sums[CHAINS], scale = vec_set(factor);
    VEC_UNROLL
    for (int i = 0; i < CHAINS; i++)
        sums[i] = vec_set((float)i);
    for (int64_t repeat = 0; repeat < repeats; repeat++) {
        VEC_UNROLL
        for (int i = 0; i < CHAINS; i++)
            sums[i] = vec_fma(sums[i], scale, scale);
    }
    VEC_UNROLL
    for (int i = 1; i < CHAINS; i++)
        sums[0] = vec_add(sums[0], sums[i]);
    float lanes[VEC_LANES];
    vec_store(lanes, sums[0]);
    return lanes[0];
}

const lt_limit_kernels LT_THIS_ISA(lt_limit) = {spin, CHAINS *VEC_LANES};

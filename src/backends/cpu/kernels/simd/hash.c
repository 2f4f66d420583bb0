/* The vector kernel of the random primitive. */
#include "backends/cpu/kernels/hash.h"

#include "ops/elementwise/random.h"

#define GROUP 16 /* Compilers vectorise a loop that has a fixed length. */

static void draw(uint64_t key, uint32_t first, uint32_t step, float *out, int64_t count) {
    for (; count >= GROUP; count -= GROUP, out += GROUP, first += GROUP * step)
        for (uint32_t i = 0; i < GROUP; i++)
            out[i] = lt_uniform(key, first + i * step);
    for (; count > 0; count--, first += step)
        *out++ = lt_uniform(key, first);
}

const lt_hash_kernels LT_THIS_ISA(lt_hash_kernels) = {.draw = draw};

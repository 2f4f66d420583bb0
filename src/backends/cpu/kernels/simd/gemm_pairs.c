/* The indirect GEMM on instructions that multiply two bfloat16 numbers in each lane. Those instructions are written in
 * assembly, so that nothing else in the file needs a newer processor. */
#include "backends/cpu/kernels/gemm.h"

#if defined(LT_BUILD_AVX512)

#define VEC_WITH_BF16_INSTRUCTIONS
#include "backends/cpu/kernels/simd/vec.h"

VEC_INLINE vec accumulate_pairs(vec sum, float pair, vec pairs) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(vec_set(pair)), "v"(pairs));
    return sum;
}

#define TILE_ACCUMULATE accumulate_pairs
#include "backends/cpu/kernels/simd/gathered.h"

const lt_pair_kernel LT_THIS_ISA(lt_multiply_pairs) = multiply;

#else

const lt_pair_kernel LT_THIS_ISA(lt_multiply_pairs) = NULL;

#endif

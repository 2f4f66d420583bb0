/* The indirect GEMM on instructions that multiply two bfloat16 numbers in each lane. Those instructions are written in
 * assembly, so that nothing else in the file needs a newer processor. */
#include "backends/cpu/kernels/gemm.h"

#if defined(LT_BUILD_AVX512) || (defined(LT_BUILD_NEON) && LT_USES_ARM_BF16)

#define VEC_WITH_BF16_INSTRUCTIONS
#include "backends/cpu/kernels/simd/vec.h"

/* Clang takes the instruction from the function's target, and GCC from a directive. */
#if defined(LT_BUILD_NEON) && defined(__clang__)
#define ENABLE_BF16 ""
#pragma clang attribute push(__attribute__((target("bf16"))), apply_to = function)
#else
#define ENABLE_BF16 ".arch armv8.2-a+bf16\n\t"
#endif

VEC_INLINE vec accumulate_pairs(vec sum, float pair, vec pairs) {
#if defined(LT_BUILD_AVX512)
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(vec_set(pair)), "v"(pairs));
#else
    /* Without `volatile`, GCC hoists so many loads above this that it spills registers. */
    __asm__ volatile(ENABLE_BF16 "bfdot %0.4s, %1.8h, %2.2h[0]" : "+w"(sum) : "w"(pairs), "w"(pair));
#endif
    return sum;
}

#define TILE_ACCUMULATE accumulate_pairs
#include "backends/cpu/kernels/simd/gathered.h"
#if defined(LT_BUILD_NEON) && defined(__clang__)
#pragma clang attribute pop
#endif

const lt_pair_kernel LT_THIS_ISA(lt_multiply_pairs) = multiply;

#else

const lt_pair_kernel LT_THIS_ISA(lt_multiply_pairs) = NULL;

#endif

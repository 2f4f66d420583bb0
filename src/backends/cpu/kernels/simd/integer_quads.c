/* Integer products on the dot product instructions of x86 (VNNI) and Arm. Each step multiplies four terms. The
 * instructions are written in assembly, so that nothing else in the file needs a newer processor. */
#include "backends/cpu/kernels/integer.h"
#include "backends/cpu/kernels/simd/vec_bytes.h"

#if defined(LT_BUILD_AVX512)
#define DOT "vpdpbusd %2, %1, %0"
#define REGISTER "v"
typedef uint8_t source;
#elif defined(LT_BUILD_AVX2) && LT_ASSEMBLES_AVX_VNNI
#define DOT "%{vex%} vpdpbusd %2, %1, %0"
#define REGISTER "x"
typedef uint8_t source;
#elif defined(LT_BUILD_NEON)
#if defined(__ARM_FEATURE_DOTPROD)
#define DOT "sdot %0.4s, %2.16b, %1.4b[0]"
#elif defined(__clang__)
#define DOT "sdot %0.4s, %2.16b, %1.4b[0]"
#define PUSHED_TARGET
#pragma clang attribute push(__attribute__((target("dotprod"))), apply_to = function)
#else
#define DOT ".arch armv8.2-a+dotprod\n\tsdot %0.4s, %2.16b, %1.4b[0]"
#endif
#define REGISTER "w"
typedef int8_t source;
#endif

#if defined(DOT)
#define TERMS 4
typedef int8_t weight;
typedef words step_terms;

VEC_INLINE step_terms broadcast_sources(const void *at) {
#if defined(LT_BUILD_NEON)
    /* The instruction reads one lane, and a load that fills all lanes would take a turn of the vector units. */
    words lane;
    __asm__("ldr %s0, %1" : "=w"(lane) : "m"(*(const int8_t(*)[TERMS])at));
    return lane;
#else
    int32_t quad;
    memcpy(&quad, at, sizeof quad);
    return words_set(quad);
#endif
}

VEC_INLINE step_terms load_weights(const void *at) {
    step_terms weights;
    memcpy(&weights, at, sizeof weights);
    return weights;
}

VEC_INLINE words add_step(words sums, step_terms sources, step_terms weights) {
    __asm__(DOT : "+" REGISTER(sums) : REGISTER(sources), REGISTER(weights));
    return sums;
}

#include "backends/cpu/kernels/simd/integer_tile.h"
#if defined(PUSHED_TARGET)
#pragma clang attribute pop
#endif

const lt_integer_kernels LT_THIS_ISA(lt_integer_quads) = INTEGER_KERNELS(1);
#else
const lt_integer_kernels LT_THIS_ISA(lt_integer_quads) = {0};
#endif

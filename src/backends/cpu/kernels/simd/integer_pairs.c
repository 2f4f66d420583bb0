/* Integer products for processors without dot product instructions. Each step multiplies two terms. */
#include "backends/cpu/kernels/simd/vec_bytes.h"

typedef int8_t weight;

#if defined(LT_BUILD_AVX512) || defined(LT_BUILD_AVX2)
#include "backends/cpu/kernels/simd/integer_words.h"

VEC_INLINE step_terms load_weights(const void *at) {
#if defined(LT_BUILD_AVX512)
    return (words)_mm512_cvtepi8_epi16(_mm256_loadu_si256(at));
#else
    return (words)_mm256_cvtepi8_epi16(_mm_loadu_si128(at));
#endif
}
#elif defined(LT_BUILD_NEON)
#define TERMS 2
#define STEP_COST 2
typedef int8_t source;
typedef int8x8_t step_terms;

VEC_INLINE step_terms broadcast_sources(const void *at) {
    int16_t pair;
    memcpy(&pair, at, sizeof pair);
    return vreinterpret_s8_s16(vdup_n_s16(pair));
}

VEC_INLINE step_terms load_weights(const void *at) {
    return vld1_s8(at);
}

VEC_INLINE words add_step(words sums, step_terms sources, step_terms weights) {
    return (words)vpadalq_s16((int32x4_t)sums, vmull_s8(sources, weights));
}
#else
#define TERMS 2
#define STEP_COST 4
typedef int8_t source;
typedef const int8_t *step_terms;

VEC_INLINE step_terms broadcast_sources(const void *at) {
    return at;
}

VEC_INLINE step_terms load_weights(const void *at) {
    return at;
}

VEC_INLINE words add_step(words sums, step_terms sources, step_terms weights) {
    return sums + (words)(sources[0] * weights[0] + sources[1] * weights[1]);
}
#endif

#include "backends/cpu/kernels/simd/integer_tile.h"

const lt_integer_kernels LT_THIS_ISA(lt_integer_pairs) = INTEGER_KERNELS(STEP_COST);

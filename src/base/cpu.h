/* Detects the processor's instruction sets at run time. */
#ifndef LT_BASE_CPU_H
#define LT_BASE_CPU_H

#include <stdbool.h>

#include "base/error.h"

typedef enum lt_isa { LT_ISA_SCALAR, LT_ISA_AVX2, LT_ISA_AVX512, LT_ISA_NEON, LT_ISA_COUNT } lt_isa;

const char *lt_isa_name(lt_isa isa);
bool lt_isa_available(lt_isa isa);

/* Whether the processor has bfloat16 dot products that do more in a cycle than its float32 instructions. */
bool lt_isa_multiplies_pairs(lt_isa isa);
#if defined(__aarch64__) && defined(__linux__)
#define LT_USES_ARM_BF16 1
#else
#define LT_USES_ARM_BF16 0
#endif

/* Whether the processor has 8-bit dot products that add into 32 bits: VNNI on x86-64, DotProd on Arm. Older toolchains
 * cannot assemble the AVX2 form. */
bool lt_isa_multiplies_bytes(lt_isa isa);
#if defined(__clang__)
#define LT_ASSEMBLES_AVX_VNNI (__clang_major__ >= 13)
#else
#define LT_ASSEMBLES_AVX_VNNI (__GNUC__ >= 11)
#endif

lt_isa lt_isa_best(void);

/* Chooses the instruction set that the environment variable LOWTIDE_ISA names, or else the best available. */
lt_status lt_isa_choose(lt_isa *isa, lt_error *error);

/* Seconds on a monotonic clock. */
double lt_now(void);

#endif

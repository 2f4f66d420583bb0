/* What the processor offers. */
#ifndef LT_BASE_CPU_H
#define LT_BASE_CPU_H

#include <stdbool.h>

#include "base/error.h"

typedef enum lt_isa { LT_ISA_SCALAR, LT_ISA_AVX2, LT_ISA_AVX512, LT_ISA_NEON, LT_ISA_COUNT } lt_isa;

const char *lt_isa_name(lt_isa isa);
bool lt_isa_available(lt_isa isa);

/* Whether the processor has bfloat16 dot products that do more in a cycle than its float32 instructions. */
bool lt_isa_multiplies_pairs(lt_isa isa);

/* The best available, or the one that the environment variable LOWTIDE_ISA names. */
lt_status lt_isa_choose(lt_isa *isa, lt_error *error);

/* Seconds on a monotonic clock. */
double lt_now(void);

#endif

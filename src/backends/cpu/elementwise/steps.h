/* Finds runs of a map's terms that one kernel can do together: those that quantise or dequantise, and those that
 * scale and shift, as a norm does. */
#ifndef LT_BACKENDS_CPU_ELEMENTWISE_STEPS_H
#define LT_BACKENDS_CPU_ELEMENTWISE_STEPS_H

#include "backends/cpu/kernels/functions.h"
#include "ops/elementwise/expression.h"

/* As the number of a value: the kernel gets NULL. */
#define LT_NO_OPERAND LT_MAX_VALUES

#define LT_STEP_OPERANDS (1 + LT_AFFINE_STAGES)

/* Consecutive terms that one kernel computes. Only the last one's result is stored. */
typedef struct lt_map_step {
    lt_function_kernel kernel;
    uint8_t last, operands[LT_STEP_OPERANDS];
} lt_map_step;

/* If such a run starts at the term `first`, fills in `step` and returns true. */
bool lt_join_terms(const lt_node *map, int first, lt_isa isa, lt_map_step *step);

#endif

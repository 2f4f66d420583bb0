/* Finds the terms of a map that quantise or dequantise, so that one kernel can do them together. */
#ifndef LT_BACKENDS_CPU_ELEMENTWISE_CODING_H
#define LT_BACKENDS_CPU_ELEMENTWISE_CODING_H

#include "backends/cpu/kernels/functions.h"
#include "ops/elementwise/expression.h"

/* As the number of a value: the kernel gets NULL. */
#define LT_NO_VALUE LT_MAX_VALUES

/* Consecutive terms that one kernel computes. Only the last one's result is stored. */
typedef struct lt_map_step {
    lt_function_kernel kernel;
    uint8_t last, operands[3];
} lt_map_step;

/* If the terms from `first` on quantise or dequantise, fills in `step` and returns true. */
bool lt_find_coding(const lt_node *map, int first, lt_isa isa, lt_map_step *step);

#endif

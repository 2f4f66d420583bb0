/* Finds the tensors whose readers would magnify a rounding error. A convolution that computes such a tensor must add up
 * its products directly, and may not use Winograd's method.
 *
 * Direct sums of small whole numbers are exact, and direct sums of non-negative terms are never negative. Models rely
 * on both: they compare a count of pixels with 9, or take the root of a blurred square. Winograd's method has neither
 * property. However small its error is, a jump or a pole in the function that follows makes the error large. */
#ifndef LT_PASSES_FUSION_SENSITIVITY_H
#define LT_PASSES_FUSION_SENSITIVITY_H

#include "passes/rewrite.h"

/* How much a tensor's readers magnify its errors, directly or through maps and copies. The values are in increasing
 * order of harm. */
typedef enum lt_sensitivity {
    LT_SMOOTH,       /* A small error stays small. */
    LT_POLE_AT_ZERO, /* The tensor reaches a root, a logarithm, a power or a divisor. */
    LT_JUMP          /* The tensor reaches a comparison, a rounding or a cast to integers. */
} lt_sensitivity;

/* Returns an array with an entry for each node of the old graph, or NULL if the rewrite has failed. Each map of that
 * graph must apply one function, so this comes before lt_merge_maps. */
const lt_sensitivity *lt_find_sensitivity(lt_rewrite *rewrite);

#endif

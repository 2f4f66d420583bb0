/* Finds the sums that may not come from Winograd's method.
 *
 * Direct sums of small whole numbers are exact, and those of terms that are not negative are not negative. Models rely
 * on both: they compare a count of pixels with 9, or take the root of a blurred square. Winograd's method has neither
 * property, and however small its error is, a jump or a pole that follows makes it large. */
#ifndef LT_PASSES_DIRECT_SUMS_H
#define LT_PASSES_DIRECT_SUMS_H

#include "passes/rewrite.h"

/* What the readers of a tensor do to it, through elementwise steps and copies. A later value includes the earlier. */
typedef enum lt_fragility {
    LT_SMOOTH,
    LT_POLE_AT_ZERO, /* a root, a logarithm, a power or a division */
    LT_JUMP          /* a comparison, a rounding or a cast to integers */
} lt_fragility;

/* One for each node of the graph that is rewritten, whose maps apply one function each; or NULL after a failure. */
const lt_fragility *lt_find_fragility(lt_rewrite *rewrite);

#endif

/* Elementwise fusion: merges a map into the one expression that reads it, so that its result is never stored. The
 * expression may read the map once, or along several paths:
 *
 *   a = x + b;  s = sigmoid(a);  y = a * s    ->    y = one map of x and b
 *
 * A map is not merged if it would then be computed more often, or if many large operands would be live at once. */
#ifndef LT_PASSES_FUSION_MERGE_MAPS_H
#define LT_PASSES_FUSION_MERGE_MAPS_H

#include "passes/rewrite.h"

void lt_merge_maps(lt_rewrite *rewrite);

#endif

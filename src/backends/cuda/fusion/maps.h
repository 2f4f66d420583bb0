/* Computes a map inside the maps and the sums that read it, wherever that moves fewer bytes. A map with several readers
 * is repeated in each, also in those of the backward pass. A slice that only crops counts as a map.
 *
 *     sum(map(a, b))   becomes   fused_sums(a, b) */
#ifndef LT_BACKENDS_CUDA_FUSION_MAPS_H
#define LT_BACKENDS_CUDA_FUSION_MAPS_H

#include "passes/rewrite.h"

void lt_inline_maps(lt_rewrite *rewrite);

#endif

/* QDQ propagation: keeps quantised tensors in 8 bits for as long as that changes no value.
 *
 * Some nodes only pick elements of their operand: copies, gathers, max pools and nearest-neighbour resizes. The pass
 * moves dequantisation after such nodes, and quantisation before them. Where the two meet with equal parameters, they
 * cancel:
 *
 *   quantise(max_pool(dequantise(codes)))    ->    max_pool(codes)
 *
 * If a dequantised tensor has several readers, each gets a dequantisation of its own. The tensor that waits in memory
 * for the later readers is then the 8-bit one. */
#ifndef LT_PASSES_QUANTISED_PROPAGATE_H
#define LT_PASSES_QUANTISED_PROPAGATE_H

#include "passes/rewrite.h"

void lt_propagate_quantisation(lt_rewrite *rewrite);

#endif

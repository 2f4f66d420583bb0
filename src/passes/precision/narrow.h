/* Mixed precision: chooses the float32 tensors that are stored in 16 bits. The arithmetic stays in float32. The 16-bit
 * type is the one that lt_optimise was asked for, or else that of the tensor's layer in the model.
 *
 *   conv -f32-> pool -f32-> conv -f32-> output    becomes    conv -f16-> pool -f16-> conv -f32-> output
 *
 * The pass narrows packed weights, the operands and results of products, and the tensors on a path from one product to
 * another. A path through a broadcast or a reduction does not count, so statistics, coordinates, angles and losses keep
 * all their digits. A tensor also stays float32 if it is an output, or if a reader cannot take 16 bits, since a widened
 * copy of the tensor would then be needed as well. */
#ifndef LT_PASSES_PRECISION_NARROW_H
#define LT_PASSES_PRECISION_NARROW_H

#include "passes/rewrite.h"

void lt_narrow_tensors(lt_rewrite *rewrite);

#endif

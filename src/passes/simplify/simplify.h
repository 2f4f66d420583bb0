/* Local clean-ups, which run several times in the pipeline:
 * - Common subexpression elimination: equal nodes become one. Forward and backward nodes are never merged.
 * - Constant folding: small constants become literals.
 * - Algebraic identities: x + 0, x * 1, a cast to the same type and `detach` all become x, and pow(x, 2) becomes x * x.
 * - A map reads the operand of a broadcast directly, since maps broadcast by themselves.
 * - A spelled-out gated activation, such as x * sigmoid(x), becomes one function.
 * - A sum of neighbouring parts that are padded with zeros, such as the gradient of a split, becomes a concat.
 * - A crop of a constant concat reads only its own parts, so a mask that is assigned piece by piece can stream.
 * - A crop joins the slice before it, and a reshaped weight is read from its file in the new shape. */
#ifndef LT_PASSES_SIMPLIFY_SIMPLIFY_H
#define LT_PASSES_SIMPLIFY_SIMPLIFY_H

#include "passes/rewrite.h"

void lt_simplify(lt_rewrite *rewrite);

#endif

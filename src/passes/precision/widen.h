/* Makes the layers that a model gives in 16 bits compute in float32, so that the later passes deal with one type only:
 *
 *   y16 = x16 * w16    ->    y32 = cast(x16) * cast(w16)
 *
 * The nodes keep their `precision`, from which lt_narrow_tensors later decides which tensors are stored in 16 bits. The
 * graph's inputs and outputs keep their types. */
#ifndef LT_PASSES_PRECISION_WIDEN_H
#define LT_PASSES_PRECISION_WIDEN_H

#include "passes/rewrite.h"

void lt_widen_layers(lt_rewrite *rewrite);

#endif

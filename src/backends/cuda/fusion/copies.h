/* Makes one copy of each tree of reshapes, transpositions, slices and concatenations:
 *
 *     concat(reshape(transpose(reshape(a))), b)   becomes   fused_copy(a, b) */
#ifndef LT_BACKENDS_CUDA_FUSION_COPIES_H
#define LT_BACKENDS_CUDA_FUSION_COPIES_H

#include "passes/rewrite.h"

void lt_fuse_copies(lt_rewrite *rewrite);

#endif

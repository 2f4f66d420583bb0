/* Lets a sum read a later arrangement of its terms, where that is their only other use. The arrangement that it read
 * before is then no reason to part the copies around it. The gradient of a transposed convolution's bias is such a sum.
 *
 *     sum(x), transpose(x)   become   transpose_back(sum(y)), y = transpose(x) */
#ifndef LT_BACKENDS_CUDA_FUSION_DEFERRAL_H
#define LT_BACKENDS_CUDA_FUSION_DEFERRAL_H

#include "passes/rewrite.h"

void lt_defer_sums(lt_rewrite *rewrite);

#endif

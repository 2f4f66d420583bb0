/* Joins the sums, means and variances that read the same tensor, so that one pass over it gives them all. A sum over
 * more axes than the others is finished by a small sum of its own.
 *
 *     mean(x), variance(x)   become two crops of   fused_sums(x) */
#ifndef LT_BACKENDS_CUDA_FUSION_SUMS_H
#define LT_BACKENDS_CUDA_FUSION_SUMS_H

#include "passes/rewrite.h"

void lt_join_sums(lt_rewrite *rewrite);

#endif

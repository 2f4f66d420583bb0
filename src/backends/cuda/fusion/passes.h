/* Loop fusion for the card. On a CPU a streamed tensor stays in the caches, but on a card every kernel's result goes
 * through memory, and that traffic is most of the time that is not a product's. No pass here changes how an element is
 * rounded, except that a sum may be taken in two stages, and that a product's sums are rounded before their addends, as
 * a library does anyway. */
#ifndef LT_BACKENDS_CUDA_FUSION_PASSES_H
#define LT_BACKENDS_CUDA_FUSION_PASSES_H

#include "graph/backend.h"

/* For lt_backend.passes. */
extern const lt_graph_pass lt_cuda_passes[];

#endif

#include "backends/cuda/fusion/passes.h"

#include "backends/cuda/fusion/copies.h"
#include "backends/cuda/fusion/deferral.h"
#include "backends/cuda/fusion/maps.h"
#include "backends/cuda/fusion/products.h"
#include "backends/cuda/fusion/sums.h"

/* Each round of inlining makes the next pay. In the backward pass of a norm and its activation, the first takes the
 * products into their sums, so that those can be joined. The second takes the activation's gradient into the sums and
 * into the input's gradient. The third finds the activation's result there from the norm's input, which they read
 * anyway. */
const lt_graph_pass lt_cuda_passes[] = {lt_adapt_products, lt_defer_sums,  lt_fuse_copies, lt_inline_maps,
                                        lt_join_sums,      lt_inline_maps, lt_inline_maps, NULL};

/* Who reads each node of the graph that a pass rewrites. */
#ifndef LT_BACKENDS_CUDA_FUSION_READERS_H
#define LT_BACKENDS_CUDA_FUSION_READERS_H

#include "passes/rewrite.h"

/* A node's distinct live readers, in order. */
typedef struct lt_readers {
    const lt_node **nodes;
    int count;
    bool output; /* True if the node is an output too. */
} lt_readers;

/* Returns an entry for each node, or NULL if the rewrite has failed. */
lt_readers *lt_list_readers(lt_rewrite *rewrite);

/* Whether one kernel could do the work of both nodes, as far as the planner's treatment of them goes. */
static inline bool lt_are_alike(const lt_node *a, const lt_node *b) {
    return a->constant == b->constant && a->varies == b->varies && a->backward == b->backward;
}

/* True for a copy that the planner has to see as it is, since it goes through a large tensor in another order than the
 * tensor's other readers. */
bool lt_stays_apart(const lt_node *node);

#endif

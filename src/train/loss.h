/* Losses as PyTorch defines them with reduction="mean", built from primitives. */
#ifndef LT_TRAIN_LOSS_H
#define LT_TRAIN_LOSS_H

#include "graph/graph.h"

/* A class target that is left out of the mean. */
#define LT_IGNORED_CLASS (-100)

typedef struct lt_loss_nodes {
    lt_node *value; /* a float32 scalar */

    /* Of the value, for the output. It is written out by hand, which is exact where a loss has a kink, and does not
     * wait for the value. */
    lt_node *gradient;

    /* For class targets, the float32 scalar that counts them, or NaN if one names no class; else NULL. */
    lt_node *terms;
} lt_loss_nodes;

/* "mse"; NULL for a value that is not a loss. */
const char *lt_loss_text(lt_loss loss);

bool lt_loss_takes_target(lt_loss loss);

/* The type and shape that the target for `output` usually has. */
void lt_usual_target(lt_loss loss, const lt_node *output, lt_dtype *dtype, lt_shape *shape);

/* The target may have any type, and may have or lack axes of size 1. Cross-entropy takes classes along axis 1, and
 * for a target either their indices or their probabilities. */
lt_loss_nodes lt_build_loss(lt_graph *graph, lt_loss loss, lt_node *output, lt_node *target);

#endif

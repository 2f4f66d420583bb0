/* Losses as PyTorch defines them with reduction="mean", built from primitives. */
#ifndef LT_TRAIN_LOSS_H
#define LT_TRAIN_LOSS_H

#include "graph/graph.h"

/* A class target that is left out of the mean. */
#define LT_IGNORED_CLASS (-100)

typedef struct lt_loss_nodes {
    lt_node *value; /* The loss, as a float32 scalar. */

    /* The gradient of the loss with respect to the output. It has a formula of its own and does not come from autodiff,
     * so it is exact where the loss has a kink, and need not wait for the value. */
    lt_node *gradient;

    /* NULL unless the targets are class indices. Then it is a float32 scalar that counts the targets that are not
     * ignored, and is NaN if any target names no class. */
    lt_node *target_count;
} lt_loss_nodes;

/* Returns a name such as "mse", or NULL for a value that is not a loss. */
const char *lt_loss_text(lt_loss loss);

lt_status lt_check_loss(lt_loss loss, lt_error *error);

bool lt_loss_takes_target(lt_loss loss);

/* The type and shape that the target for `output` usually has. */
void lt_usual_target(lt_loss loss, const lt_node *output, lt_dtype *dtype, lt_shape *shape);

/* The target may have any type, and may have or lack axes of size 1. For cross-entropy the classes lie along the
 * output's axis 1, and the target holds either class indices or probabilities. */
lt_loss_nodes lt_build_loss(lt_graph *graph, lt_loss loss, lt_node *output, lt_node *target);

#endif

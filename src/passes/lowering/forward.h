/* Lowers a model's forward pass for training. */
#ifndef LT_PASSES_LOWERING_FORWARD_H
#define LT_PASSES_LOWERING_FORWARD_H

#include "passes/lowering/training.h"

/* Fills `graph`, which is initialised and empty, with the forward pass. The graph gets no outputs, and may hold nodes
 * that lead to none of the model's. A model whose sizes or branches depend on the data is refused. */
lt_status lt_lower_for_training(const lt_model *model, const lt_training_request *request, lt_graph *graph,
                                lt_forward *forward, lt_error *error);

#endif

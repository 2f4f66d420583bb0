/* What a trainer asks of a lowering, and what it gets back. */
#ifndef LT_PASSES_LOWERING_TRAINING_H
#define LT_PASSES_LOWERING_TRAINING_H

#include "graph/model.h"
#include "passes/lowering/given.h"

typedef struct lt_training_request {
    /* One for each of the model's inputs. The first axis may differ from the declared one, if the model allows it. */
    const lt_given *inputs;

    const lt_parameters *parameters;

    /* For each parameter, the float32 slot that holds it; or LT_NO_SLOT to use the values in the model. */
    const lt_port *ports;

    lt_port seed; /* a slot with an int64 of rank 0, for dropout */
    bool eval;    /* layers in training mode run as in evaluation mode */
} lt_training_request;

/* The nodes of a forward pass that a trainer builds on. The arrays lie in the graph's zone. */
typedef struct lt_forward {
    lt_node **inputs;  /* the leaf of each of the model's inputs */
    lt_node **outputs; /* each of the model's outputs */
    lt_node **leaves;  /* for each parameter: its slot's leaf, or NULL if it has no slot */
    lt_node **moved;   /* for each parameter with a slot: its float32 value after the pass, or NULL if it stays */
    lt_node *seed;     /* NULL if nothing is random */
    const lt_layer_size *layer_sizes;
    int64_t layerwise_peak; /* the bytes of running the layers one by one, with all weights held */
} lt_forward;

#endif

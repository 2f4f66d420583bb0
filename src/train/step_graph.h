/* Builds the graph of a training step: the forward pass, the loss, and the gradients. The graph is made from a
 * description of what is given and what gets a gradient, so it needs no trainer and no tensor's data. */
#ifndef LT_TRAIN_STEP_GRAPH_H
#define LT_TRAIN_STEP_GRAPH_H

#include "passes/lowering/forward.h"
#include "session/key.h"

typedef enum lt_step_kind {
    LT_STEP_FORWARD_ONLY,
    LT_STEP_WITH_LOSS, /* The graph computes the losses from targets, and goes backward from them. */
    LT_STEP_SPLIT      /* The plan pauses after the forward pass, and the caller supplies the outputs' gradients. */
} lt_step_kind;

/* Whether the plan holds the weights' gradients until the step ends, or hands each over as soon as it is complete. */
typedef enum lt_gradient_holding { LT_HOLD_NEVER, LT_HOLD_IF_SCALED, LT_HOLD_ALWAYS } lt_gradient_holding;

typedef struct lt_step_input {
    bool gets_gradient;
    lt_dtype gradient_dtype;
} lt_step_input;

typedef struct lt_step_output {
    bool wanted; /* True if the graph is to write the output itself. */

    /* These two are for LT_STEP_WITH_LOSS. A target of rank -1 is taken to have the usual type and shape. */
    lt_loss loss;
    lt_given target;

    /* These two are for LT_STEP_SPLIT. */
    bool unused; /* True if no gradient flows into the output. */
    lt_dtype gradient_dtype;
} lt_step_output;

typedef struct lt_step_weight {
    bool has_slot;  /* True if a run supplies the values, as float32. Otherwise they are read from the model. */
    bool in_memory; /* True if that slot's storage is memory. */
    bool on_device; /* True if that memory is the device's. */
    bool frozen;    /* A frozen weight gets no gradient, and a frozen running statistic gets no new value. */
    bool reached;   /* Set, and never cleared, by building a graph in which the weight gets a gradient. */
} lt_step_weight;

/* The numbers of a step's slots. The model's inputs and outputs come before them all. */
typedef struct lt_step_slots {
    int seed, loss, loss_scale;

    /* Each of these is the first of a range, with one slot for every output, input or weight. */
    int targets;       /* In a split step, these hold the outputs' gradients. */
    int target_counts; /* See lt_loss_nodes. */
    int input_gradients, weights;
    int weight_results; /* The gradient of a weight, or the new value of a running statistic. */

    int count;
} lt_step_slots;

/* The inputs' types and shapes, the precision and the backend come from the session. */
typedef struct lt_step_spec {
    lt_session *session;
    const lt_parameters *parameters;
    lt_step_slots slot;

    lt_step_kind kind;
    lt_gradient_holding holding;
    lt_step_input *inputs;
    lt_step_output *outputs;
    lt_step_weight *weights; /* One for each parameter. */

    /* Set, and never cleared, by building a graph that has float16 and so multiplies the loss by `slot.loss_scale`. */
    bool loss_is_scaled;
} lt_step_spec;

/* Numbers the slots, and allocates the three arrays, zeroed, in the session's zone. */
lt_status lt_step_spec_init(lt_step_spec *spec, lt_session *session, const lt_parameters *parameters, lt_error *error);

/* True for a parameter that the model itself says does not change: a buffer, or a statistic in evaluation mode. */
bool lt_is_frozen_in_model(const lt_parameter *parameter);

static inline bool lt_step_holds_gradients(const lt_step_spec *spec) {
    return spec->holding == LT_HOLD_ALWAYS || (spec->holding == LT_HOLD_IF_SCALED && spec->loss_is_scaled);
}

/* Appends everything in the description that the graph depends on. */
void lt_key_append_step(lt_key_builder *key, const lt_step_spec *spec);

/* Fills `graph`, which is initialised and empty, and describes it as a run's only phase. The lists in `phase` and
 * `sizes` lie in the graph's zone. */
lt_status lt_build_step(lt_step_spec *spec, lt_graph *graph, lt_phase *phase, lt_model_sizes *sizes, lt_error *error);

#endif

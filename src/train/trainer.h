/* A trainer is a client of a session that it owns. The session plans, caches, accounts and executes. The trainer adds
 * what lasts from one step to the next: the weights, the optimiser's moments, the loss scale, and the place in the
 * data. trainer.c has the public calls that only record a setting or a binding. */
#ifndef LT_TRAIN_TRAINER_H
#define LT_TRAIN_TRAINER_H

#include "base/path_lock.h"
#include "train/optimiser.h"
#include "train/samples.h"
#include "train/scale.h"
#include "train/state.h"
#include "train/step_graph.h"

#define LT_NOT_IN_STATE (-1)
#define LT_SETTING_BYTES 101 /* The longest setting that a checkpoint stores, with its terminator. */

/* An array of the caller's, of float32 or float64. `data` is NULL if none is bound. */
typedef struct lt_float_array {
    void *data;
    size_t count;
    lt_dtype dtype;
} lt_float_array;

typedef struct lt_weight {
    lt_weight_info info;
    int64_t count;                           /* The number of elements. */
    float *memory, *gradient;                /* The caller's memory for each, or NULL if it is not bound. */
    int64_t offset, moments[LT_MAX_MOMENTS]; /* Offsets in the trainer's state, or LT_NOT_IN_STATE. */

    /* For a running statistic, a buffer that holds its new value until the pass has succeeded. Otherwise NULL. */
    float *new_statistic;

    lt_storage held_gradient; /* Where the plan keeps the gradient, if gradients are held until the step ends. */
} lt_weight;

/* An input or a target, from which a step takes its batch. */
typedef struct lt_batch_source {
    lt_binding *binding;
    lt_given *given;
    bool batched; /* True if `reader` cuts the tensor into batches. Otherwise every step takes all of it. */
    lt_batch_reader reader;
} lt_batch_source;

/* How one of the model's outputs is trained: by a loss against a target, or by a gradient that the caller supplies. */
typedef struct lt_objective {
    lt_loss loss;
    lt_given target;    /* The type and shape of the target, whose binding is in the session. Rank -1 for none. */
    float target_count; /* The step writes this. See lt_loss_nodes. */
    lt_float_array gradient;

    /* True if the latest backward pass had no gradient for the output. The next one is expected to have none either. */
    bool unused;
} lt_objective;

/* A path that the trainer writes to, and has locked against other processes. */
typedef struct lt_destination {
    lt_path_lock lock;
    uint64_t identity; /* A hash that is the same for every spelling of the path. */
} lt_destination;

/* Which public call is under way. */
typedef enum lt_trainer_call {
    LT_CALL_STEP,
    LT_CALL_FORWARD_ONLY, /* lt_trainer_forward without a ticket, so that no backward pass can follow. */
    LT_CALL_FORWARD,
    LT_CALL_BACKWARD
} lt_trainer_call;

struct lt_trainer {
    lt_session *session;
    lt_trainer_options options;      /* The defaults are filled in. */
    double rate;                     /* The learning rate for the next step. */
    char schedule[LT_SETTING_BYTES]; /* The caller's description of how it sets the rates, for checkpoints. */
    lt_loss_scale scale;
    lt_trainer_state public_state;

    lt_parameters parameters;
    lt_weight *weights; /* One for each parameter. */
    lt_state state;
    int64_t statistic_bytes, weight_bytes; /* The offsets in the state at which the statistics and the weights end. */
    bool low_memory;                       /* True if the trainer gives up time for memory. See step_promise.h. */
    lt_buffer buffer;                      /* Tensors that lie in files pass through this. */
    uint64_t fingerprint;                  /* A hash of the model's files, or 0 until a checkpoint needs it. */
    lt_destination checkpoint, saved;

    lt_objective *objectives;        /* One for each output. */
    lt_float_array *input_gradients; /* One for each input. */
    lt_batch_source *sources;        /* The inputs, then the targets. */
    lt_sampler sampler;
    int64_t batch;           /* The size of the present step's batch, or 0 in a forward or a backward call. */
    int64_t checked_samples; /* The number of samples for which both sizes of batch are known to fit the budget. */

    lt_step_spec step; /* Describes the graph of the present call. Each promise brings it up to date. */
    lt_storage *slots; /* Indexed by the step's slots. */

    int64_t passes;     /* The number of forward passes so far. Tickets count them from 1. */
    int64_t valid_from; /* The number of the first forward pass that used the present weights. */
    int64_t saved_pass; /* The number of the forward pass whose activations the arena holds, or 0. */

    /* True if the latest plan has run to its end, and so has prepared all the weights that it keeps in the arena. */
    bool kept_weights_ready;

    bool seeded; /* True if the caller has chosen `next_seed` for the next forward pass. */
    uint64_t next_seed;

    /* The members below describe the present call. */
    lt_trainer_call call;
    lt_ticket ticket;
    lt_loss_scale step_scale; /* Starts as `scale`, and is lowered until no gradient overflows. */
    float loss;
    double gradient_norm;
    bool updated; /* True once a weight has been changed, after which a failure damages the trainer. */
};

/* True if the optimiser changes the weight. */
static inline bool lt_weight_trains(const lt_weight *weight) {
    return !weight->info.frozen && !weight->info.statistic;
}

/* False if plans read the weight from the model's file. */
static inline bool lt_weight_has_slot(const lt_weight *weight) {
    return weight->memory || !weight->info.frozen;
}

static inline int64_t lt_spilled_state_bytes(const lt_trainer *trainer) {
    return trainer->state.bytes - trainer->state.resident;
}

/* Fails for NULL, and for a trainer that is damaged. */
lt_status lt_check_trainer(const lt_trainer *trainer, lt_error *error);

#endif

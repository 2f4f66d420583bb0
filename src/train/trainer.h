/* A trainer's state. It is a session's purpose: the session plans, caches, accounts and runs, and calls back for the
 * graph, the promise and the execution. */
#ifndef LT_TRAIN_TRAINER_H
#define LT_TRAIN_TRAINER_H

#include "base/claim.h"
#include "formats/safetensors.h"
#include "formats/training.h"
#include "session/session.h"
#include "train/optimiser.h"
#include "train/samples.h"
#include "train/scale.h"
#include "train/state.h"

#define LT_NOWHERE (-1)
#define LT_SETTING_BYTES 101

/* The caller's float32 or float64 elements; `data` is NULL for none. */
typedef struct lt_floats {
    void *data;
    size_t count;
    lt_dtype dtype;
} lt_floats;

typedef struct lt_weight {
    lt_weight_info info;
    int64_t count;
    float *memory, *gradient;                /* the caller's; NULL unless bound */
    int64_t offset, moments[LT_MAX_MOMENTS]; /* in the state, or LT_NOWHERE */
    float *moved;                            /* a statistic's new value, until its pass has succeeded */
    lt_storage held;                         /* its gradient, where that is held until the step ends */
    bool reached;                            /* by a gradient, in some graph that was built */
} lt_weight;

/* An input or a target. */
typedef struct lt_feed {
    lt_binding *binding;
    lt_given *given;
    bool cut; /* into batches, by the reader */
    lt_batch_reader reader;
} lt_feed;

/* What goes with one of the model's outputs. */
typedef struct lt_goal {
    lt_loss loss;
    lt_binding target;
    lt_given given;
    float terms; /* see lt_loss_nodes */
    lt_floats gradient;
    bool unused; /* the latest backward pass had no gradient for it, and the next is expected to have none */
} lt_goal;

/* A name that the trainer writes to, and keeps other jobs from. */
typedef struct lt_destination {
    lt_claim claim;
    uint64_t identity;
} lt_destination;

typedef enum lt_job { LT_WHOLE_STEP, LT_FORWARD_ONLY, LT_FORWARD_FIRST, LT_BACKWARD } lt_job;

/* The slots that follow the session's. Each of the arrays has one for every output, input or weight. */
typedef struct lt_trainer_slots {
    int seed, loss, scale;
    int goals; /* targets, or the outputs' gradients */
    int terms, input_gradients, weights;
    int results; /* gradients, and moved statistics */
    int count;
} lt_trainer_slots;

struct lt_trainer {
    lt_purpose purpose; /* first, so that its callbacks find the trainer */
    lt_session *session;
    lt_trainer_options options; /* with the defaults filled in */
    double rate;
    char schedule[LT_SETTING_BYTES]; /* in the caller's words */
    lt_loss_scale scale;
    lt_trainer_state public_state;

    lt_parameters parameters;
    lt_weight *weights;
    lt_state state;
    int64_t statistic_bytes, weight_bytes; /* where the statistics and the weights end in the state */
    bool lean;                             /* it gives up time for memory: see step_promise.c */
    lt_buffer buffer;
    uint64_t fingerprint; /* of the model's files; 0 until it is needed */
    lt_destination checkpoint, saved;

    lt_goal *goals;
    lt_floats *input_gradients;
    lt_feed *feeds; /* the inputs, then the targets */
    lt_sampler sampler;
    int64_t batch;           /* of the present call; 0 if the feeds are taken whole */
    int64_t checked_samples; /* the number for which every batch is known to fit */

    lt_trainer_slots slot;
    lt_storage *slots;
    lt_graph graph; /* while it is built */

    int64_t passes;      /* forward ones, so far */
    int64_t valid_from;  /* the number of the first pass with the present weights */
    int64_t saved_pass;  /* the one whose activations the arena holds; 0 for none */
    bool kept_are_ready; /* the latest plan has run to its end */
    bool seeded;         /* the caller has chosen the next pass's seed */
    uint64_t next_seed;

    /* The present call. */
    lt_job job;
    lt_ticket ticket;
    lt_loss_scale step_scale; /* `scale`, lowered until nothing overflows */
    float loss;
    double norm;
    bool delivered, updated; /* a gradient, a weight */
};

static inline lt_trainer *lt_trainer_of(lt_purpose *purpose) {
    return (lt_trainer *)purpose;
}

static inline bool lt_weight_trains(const lt_weight *weight) {
    return !weight->info.frozen && !weight->info.statistic;
}

static inline bool lt_weight_has_slot(const lt_weight *weight) {
    return weight->memory || !weight->info.frozen;
}

static inline int64_t lt_spilled_state_bytes(const lt_trainer *trainer) {
    return trainer->state.bytes - trainer->state.resident;
}

/* A step in which a gradient overflows float16 is repeated, and has to find the weights as they were. So the gradients
 * are held until all are there. Where neither the memory nor a spill file has room for that, each step is rehearsed. */
static inline bool lt_guards_weights(const lt_trainer *trainer) {
    return trainer->scale.used && trainer->options.optimizer != LT_OPTIMIZER_NONE;
}

static inline bool lt_lacks_room_for_gradients(const lt_trainer *trainer) {
    return !trainer->state.file && (trainer->lean || trainer->session->options.budget_bytes == LT_BUDGET_SMALLEST);
}

static inline bool lt_holds_gradients(const lt_trainer *trainer) {
    return trainer->options.clip_norm > 0 || (lt_guards_weights(trainer) && !lt_lacks_room_for_gradients(trainer));
}

/* ---- trainer.c ---- */

/* lt_trainer_open, with every allocation also counted by `parent`, which may be NULL. */
lt_status lt_trainer_open_on(lt_heap *parent, const lt_model_source *source, const lt_session_options *session_options,
                             const lt_trainer_options *options, lt_trainer **trainer, lt_error *error);

/* Fails for NULL, and for a trainer that is damaged. */
lt_status lt_check_trainer(const lt_trainer *trainer, lt_error *error);

void lt_trainer_warn(const lt_trainer *trainer, const char *format, ...) LT_PRINTF(2, 3);

/* ---- weights.c ---- */

lt_status lt_list_weights(lt_trainer *trainer, lt_error *error);

/* Until the state exists, finds a place in it for each weight and moment. Then divides it between memory and disk. */
void lt_lay_out_state(lt_trainer *trainer);

/* Makes the state as it is laid out, with the model's weights. */
lt_status lt_make_state(lt_trainer *trainer, lt_error *error);

/* Where the weight's values are now. */
lt_stored lt_weight_values(const lt_trainer *trainer, int index);

/* ---- roles.c ---- */

/* Fails if the optimiser would move a tensor that may be no parameter, or cannot move one that is. It goes by the
 * graphs that have been built. */
lt_status lt_check_roles(const lt_trainer *trainer, lt_error *error);

/* ---- step_graph.c ---- */

size_t lt_step_key_bytes(const lt_trainer *trainer);
void lt_make_step_key(lt_trainer *trainer);
lt_status lt_lower_step(lt_purpose *purpose, lt_phase *phase, lt_model_sizes *sizes, lt_error *error);

/* ---- feeds.c ---- */

/* Opens the inputs and, for a whole step, the targets, and counts their samples. */
lt_status lt_open_feeds(lt_trainer *trainer, bool to_run, lt_error *error);

/* Gives the feeds that are cut this many samples. */
void lt_select_batch(lt_trainer *trainer, int64_t size);

lt_storage lt_feed_storage(lt_feed *feed, lt_error *failure);

void lt_close_targets(lt_trainer *trainer);

/* ---- step_promise.c, step.c ---- */

lt_status lt_promise_step(lt_purpose *purpose, lt_memory_estimate *estimate, lt_error *error);
lt_status lt_execute_step(lt_purpose *purpose, const lt_plan *plan, lt_execution *execution, lt_error *error);

/* ---- fingerprint.c ---- */

/* Sets the trainer's `fingerprint`. */
lt_status lt_fingerprint_model(lt_trainer *trainer, lt_error *error);

/* One hash of the files that these feeds are bound to; 0 if there are none. */
lt_status lt_fingerprint_feeds(lt_trainer *trainer, lt_feed *feeds, int count, uint64_t *hash, lt_error *error);

/* ---- reserve.c ---- */

/* Checks a path that is to be written. Unless the trainer has claimed it already, `destination` gives up its own claim
 * for this one. */
lt_status lt_claim_destination(lt_trainer *trainer, const char *path, lt_destination *destination, lt_error *error);

/* ---- checkpoint.c, save.c ---- */

/* The sizes of the files that would be written. */
lt_status lt_checkpoint_bytes(lt_trainer *trainer, int64_t *bytes, lt_error *error);
lt_status lt_saved_bytes(lt_trainer *trainer, const char *path, int64_t bytes[LT_MOST_SAVED_FILES], lt_error *error);

/* Writes a safetensors file that appears only once it is on the disk. */
lt_status lt_write_tensors(lt_trainer *trainer, const char *path, const lt_safetensors *contents, lt_error *error);

#endif

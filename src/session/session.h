/* A session holds a model, its bindings, the plan cache and the heaps, and keeps the account of the memory promise:
 *
 *     promise = fixed bytes + the most that `heap` holds at any time
 *
 * The fixed bytes are what the caller reserved, the workers' stacks, a client's own state, and allowances for paths,
 * open files and profiles. Those are allowances, and not exact counts, so that the smallest budget does not depend on
 * what the files are called.
 *
 * With a device there are two promises. That one is then the host's, and the budget proper is for the device:
 *
 *     promise = the device's fixed bytes + the arena
 *
 * A session does not decide what is computed. A client (inference, a trainer) builds graphs, has them planned through
 * prepare.h, settles the peak through promise.h, and runs the plans through execute.h. */
#ifndef LT_SESSION_SESSION_H
#define LT_SESSION_SESSION_H

#include "base/disk_space.h"
#include "passes/processing/processing.h"
#include "session/binding.h"
#include "session/cache.h"

/* The spill directory holds two kinds of file: the session's own, and those that it lends to the caller. */
#define LT_SPILL_KINDS 2

/* A file that stays open until the session is closed. See lent_files.h. */
typedef struct lt_lent_file {
    lt_file *file;
    struct lt_lent_file *next;
} lt_lent_file;

struct lt_session {
    lt_heap heap;  /* Counts everything but the paths and open files. */
    lt_heap work;  /* Counts the part of `heap` that does not belong to the cache. */
    lt_heap files; /* Counts the paths and open files, which the fixed bytes cover. */
    lt_zone zone, paths, open_files, lent;
    lt_cache cache;

    lt_session_options options; /* The defaults are filled in. */
    int64_t asked_budget;       /* The budget as the caller gave it, so 0 if it defaulted to the free memory. */
    lt_machine machine;
    lt_threads *threads;
    lt_model *model;
    lt_processing processing; /* What is done to the model's inputs and outputs. */
    lt_windows windows;       /* Its shape has no axes unless the model is applied to sliding windows. */
    int64_t finished_runs;    /* Goes into the seed of inference, so that each run draws other random numbers. */
    int64_t loading_bytes;    /* The peak of `work` while the session was opened. */

    int input_count, output_count;
    lt_binding *bindings; /* Indexed by slot: the inputs, then the outputs. */
    lt_given *given;      /* The type and shape of each input, valid during a plan or a run. */
    lt_file **new_files;  /* The output files that the present run has created. */
    int new_file_count;
    lt_planned_file *planned_files; /* Scratch for disk_room.c, with an entry for every file that a run may write. */

    lt_file *spill;         /* Holds what a plan spills. NULL without a spill directory. */
    lt_file *carried_spill; /* Holds the large tensors that one phase leaves for a later one. */
    int64_t spill_granted;  /* The most bytes that the disk was found to have room for in those two files. */

    lt_lent_file *lent_files;
    int64_t lent_spill_bytes, lent_spill_granted;

    int64_t profile_allowance; /* 0 unless the session or the present run is profiled. */
    lt_poll poll;              /* Lets the caller cancel planning. It is set only while a run makes its promise. */
    lt_summary summary;

    /* A client that opens the session for its own use sets the members below. They are all zero for inference. */
    bool owned;            /* True if only that client may plan and run the session. */
    bool keeps_input_open; /* True if files that are read stay open between runs, even if their names are reused. */
    int64_t client_bytes;  /* Memory that the client holds outside `heap`. It counts among the fixed bytes. */
    int64_t client_device_bytes; /* Memory that it holds on the device. */
    lt_binding *targets; /* NULL, or a further tensor that runs read for each output. Nothing may replace its file. */
};

/* The number of the model's inputs and outputs, which take the first slots of every graph. */
static inline int lt_binding_count(const lt_session *session) {
    return session->input_count + session->output_count;
}

/* The bindings that runs read are numbered from 0: the inputs, then any targets. NULL past the last. */
lt_binding *lt_read_binding(const lt_session *session, int index);

/* What a message puts before the name of such a binding: "input" or "the target for". */
const char *lt_read_binding_role(const lt_session *session, int index);

/* Sets each binding's `declared` from the model. */
void lt_describe_bindings(lt_session *session);

/* Sets `profile_allowance`. A session that was opened as profiled has the allowance whatever the run. */
void lt_allow_for_profiles(lt_session *session, bool run_is_profiled);

int64_t lt_session_fixed_bytes(const lt_session *session);

/* NULL if the session computes on the host. */
static inline const lt_device *lt_session_device(const lt_session *session) {
    return session->machine.backend->device;
}

/* The storage for memory that the caller has bound. */
static inline lt_storage lt_bound_memory(const lt_session *session, void *memory) {
    return (lt_storage){.memory = memory, .device = session->options.device_memory ? lt_session_device(session) : NULL};
}

/* What the session holds on its device beside the arena. */
static inline int64_t lt_device_fixed_bytes(const lt_session *session) {
    return lt_session_device(session)->fixed_bytes + session->client_device_bytes;
}

/* The budget that `heap` and the fixed bytes are held to. */
static inline int64_t lt_host_budget(const lt_session *session) {
    return lt_session_device(session) ? session->options.host_budget_bytes : session->options.budget_bytes;
}

/* Empties the summary of all but the facts about the machine. */
void lt_reset_summary(lt_session *session);

const char *lt_session_model_path(const lt_session *session);

/* Passes a warning to the caller's callback, if there is one. */
void lt_session_warn(const lt_session *session, const char *format, ...) LT_PRINTF(2, 3);

#endif

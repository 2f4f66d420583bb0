/* A session's state, and how its bytes add up.
 *
 *     promise = fixed + the most that `heap` holds at any time
 *
 * The fixed part is what the caller reserved, the workers' stacks, and allowances for paths, open files and
 * profiles. They are allowances so that the smallest budget does not depend on what the files are called. */
#ifndef LT_SESSION_SESSION_H
#define LT_SESSION_SESSION_H

#include "base/room.h"
#include "exec/execute.h"
#include "formats/open.h"
#include "session/cache.h"

#define LT_SPILL_KINDS 2 /* a session's own files, and those that it lends */

typedef enum lt_bound { LT_UNBOUND, LT_TO_SHAPE, LT_TO_MEMORY, LT_TO_ALLOCATOR, LT_TO_FILE, LT_TO_CALLBACK } lt_bound;

typedef struct lt_binding {
    lt_bound to;
    lt_tensor_info declared;
    lt_tensor_info actual; /* an input as it is given; an output as the latest run made it, or without a name */
    lt_storage storage;
    size_t capacity;
    lt_allocate_callback allocate;
    char *path;
    size_t path_capacity;
    lt_file *file; /* during a run */
    void *placed;  /* an output's memory, during a run */
    lt_file *held; /* a file of samples, which stays open until the tensor is bound again; one of the lent files */
    uint64_t fingerprint; /* of a file of samples; 0 until a checkpoint needs it */

    const lt_file *source;  /* that the caller decodes for an input, or NULL */
    bool sequential;        /* is that file */
    lt_encoder encoder;     /* of an output's file; zeroed for .npy */
    int32_t encoder_number; /* of those that it has had, which tells their plans apart */
    int64_t encoded_count;  /* of its elements, in this run */
    lt_encoding encoding;   /* during a run */
} lt_binding;

/* The layers' whole sizes, which last as long as the last phase's graph. */
typedef struct lt_model_sizes {
    const lt_layer_size *layers;
    int64_t layerwise_bytes;
} lt_model_sizes;

/* What makes a session a trainer's: it takes the place of some of a run's parts. Such a model has one phase. */
typedef struct lt_purpose lt_purpose;
struct lt_purpose {
    lt_status (*promise)(lt_purpose *self, lt_memory_estimate *estimate, lt_error *error); /* opens the inputs, too */
    lt_status (*lower)(lt_purpose *self, lt_phase *phase, lt_model_sizes *sizes, lt_error *error); /* ports and all */
    lt_status (*execute)(lt_purpose *self, const lt_plan *plan, lt_execution *execution, lt_error *error);
    void (*finish)(lt_purpose *self); /* when a plan or a run is over, before the session's files are closed */

    lt_key key;         /* all that the graph depends on, apart from the inputs */
    int64_t held_bytes; /* outside the session's heap; they count as fixed */
    bool holds_files;   /* its steps take their samples from the same files, whatever happens to the names */
    bool pauses;
    bool without_outputs; /* the run leaves the outputs' bindings and results alone */
};

struct lt_session {
    lt_heap heap;  /* all but the paths and open files */
    lt_heap work;  /* the part of it that is not the cache's */
    lt_heap files; /* paths and open files */
    lt_zone zone, paths, open_files;
    lt_cache cache;

    lt_session_options options; /* with the defaults filled in */
    int64_t asked_budget;       /* 0 where the options have what memory was free */
    lt_machine machine;
    lt_threads *threads;
    lt_model *model;
    const char *warned;    /* what lowering has warned of, which is told once */
    int64_t finished_runs; /* each run draws other random numbers */
    int64_t loading_bytes; /* the peak of opening the session */

    int input_count, output_count;
    lt_binding *bindings; /* by slot: the inputs, then the outputs */
    lt_given *given;      /* the inputs, during a plan or a run */
    lt_file **new_files;  /* of the outputs, during a run */
    int new_file_count;
    lt_planned_file *planned_files; /* room to list all that a run writes */

    lt_file *spill, *carried_spill;
    int64_t spill_granted; /* the most that a run has found room for */

    struct lt_lent_file *lent_files; /* to the caller */
    int64_t lent_spill_bytes, lent_spill_granted;

    int64_t profile_allowance; /* in a session or during a run that is profiled */
    lt_poll poll;              /* while a run makes its promise */
    lt_summary summary;
    lt_purpose *purpose; /* NULL for inference */
};

static inline size_t lt_tensor_bytes(const lt_tensor_info *tensor) {
    return (size_t)lt_shape_elements(&tensor->shape) * lt_dtype_size(tensor->dtype);
}

/* lt_session_open, with every allocation also counted by `parent`, which may be NULL. */
lt_status lt_session_open_on(lt_heap *parent, const lt_model_source *source, const lt_session_options *options,
                             lt_session **session, lt_error *error);

/* Copies a caller's option struct, which may be older or newer than the library's, over a zeroed one. */
lt_status lt_copy_options(void *copy, size_t size, const void *options, lt_error *error);

/* Sets each binding's `declared` from the model. */
void lt_describe_bindings(lt_session *session);

/* Sets the allowance for profiles, which a profiled session has whatever the run. */
void lt_allow_for_profiles(lt_session *session, bool run_is_profiled);

int64_t lt_session_fixed_bytes(const lt_session *session);
const char *lt_session_model_path(const lt_session *session);

/* Fails unless the tensor exists and the call is `complete`, which means that it has no NULL argument. */
lt_status lt_find_binding(lt_session *session, bool output, int index, bool complete, lt_binding **binding,
                          lt_error *error);

/* These two bind a tensor that is read, which messages call `kind`, and a file that is read or written. */
lt_status lt_bind_data(lt_binding *input, const char *kind, lt_bound to, lt_storage storage, lt_dtype dtype,
                       const lt_shape *shape, lt_error *error);
lt_status lt_bind_path(lt_session *session, lt_binding *binding, const char *path, lt_error *error);

/* lt_session_run, also for a trainer's session. */
lt_status lt_run(lt_session *session, const lt_run_options *options, lt_error *error);

lt_status lt_open_input(lt_session *session, lt_binding *input, bool to_run, lt_given *given, lt_error *error);

/* Reads the headers of the input files, and fills in `given`. */
lt_status lt_open_inputs(lt_session *session, bool to_run, lt_error *error);

/* Checks the output files' names, and creates them unnamed. */
lt_status lt_create_outputs(lt_session *session, lt_error *error);

/* Finds the storage for an output whose shape has become known. */
lt_status lt_place_output(lt_session *session, const lt_phase_result *result, lt_storage *storage, lt_error *error);

lt_storage lt_discarding_storage(void);

lt_status lt_commit_outputs(lt_session *session, lt_error *error);
void lt_close_files(lt_session *session);

#endif

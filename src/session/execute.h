/* Executes prepared phases within the promise. A run also takes care of the output files, progress and the profile.
 *
 *     lt_begin_run
 *         ... make the promise, into the run's `estimate` ...
 *         lt_start_work
 *         for each phase: ... prepare it ...; lt_begin_phase; lt_execute_phase; lt_end_phase
 *     lt_end_run
 *
 * If lt_begin_run succeeds, lt_end_run must follow, and lt_end_phase must follow lt_begin_phase in any case. */
#ifndef LT_SESSION_EXECUTE_H
#define LT_SESSION_EXECUTE_H

#include "exec/execute.h"
#include "session/session.h"

/* One execution of the present phase's plan. The members mean what they do in lt_execution. */
typedef struct lt_execute_request {
    const lt_storage *slots;
    lt_half half;
    lt_status (*take)(void *user, int slot, const lt_storage *storage, lt_error *error);
    void *user;
    bool untimed; /* True to leave this execution out of the profile. */
} lt_execute_request;

/* A run may not move in memory once it has begun. */
typedef struct lt_run {
    lt_session *session;
    lt_run_options options;
    bool writes_outputs; /* If false, the run leaves the outputs' bindings and results alone. */
    lt_memory_estimate estimate;
    lt_report *profile; /* NULL unless the options ask for one. */

    /* The client sets this once cancelling would leave its own state half changed. Progress is still reported. */
    bool must_finish;

    /* True if the arena is still as the last successful run of the present phase left it, so that the next execution
     * need not prepare the kept weights again. The client may clear it, and every execution does. */
    bool warm;

    /* How the latest execution failed. See lt_execution. */
    const lt_node *failed_node;
    bool gradient_overflowed;

    /* The rest is private to execute.c. */
    const lt_execute_request *request;
    int phases;           /* The number that have begun. */
    double *task_seconds; /* Where the executor adds up the present phase's times for the profile. */
    double seconds_done;  /* The estimated time of the phases that have ended. */
    double next_progress; /* The time by the clock before which the caller is not to hear of progress again. */
} lt_run;

/* `options` may be NULL. Until lt_start_work, planning reports to the progress callback and can be cancelled. */
lt_status lt_begin_run(lt_run *run, lt_session *session, const lt_run_options *options, bool writes_outputs,
                       lt_error *error);

/* Holds the heap to the promise from now on, gives the caller a chance to cancel, and creates the output files. */
lt_status lt_start_work(lt_run *run, lt_error *error);

/* Protects a cached phase from eviction, and gives it its arena. Also checks the disks, on which the client has
 * `spilled_bytes` of its own, and enters the storage for each output that the phase writes in `slots`. */
lt_status lt_begin_phase(lt_run *run, lt_prepared *prepared, int64_t spilled_bytes, lt_storage *slots, lt_error *error);

/* May be called more than once for a phase, to repeat its work. */
lt_status lt_execute_phase(lt_run *run, const lt_execute_request *request, lt_error *error);

/* These two take the status of the work since their counterparts began, and return the final status. */
lt_status lt_end_phase(lt_run *run, lt_status status, lt_error *error);
lt_status lt_end_run(lt_run *run, lt_status status, lt_error *error);

#endif

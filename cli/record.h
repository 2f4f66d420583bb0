/* What `run` and `train` measure, and printing that as JSON. */
#ifndef CLI_RECORD_H
#define CLI_RECORD_H

#include "history.h"

typedef struct run_record {
    lt_summary summary;
    int64_t peak_bytes;
    double *seconds; /* one for each run */
    int runs;
    lt_report *profile;        /* the fastest run's profile; NULL without --profile */
    int fastest;               /* the index of the fastest run */
    double multiply_add_limit; /* the processor's multiply-adds a second; measured only with --profile */

    /* Room for print_run_json to list the outputs and a final NULL. */
    const lt_tensor_info **outputs;
} run_record;

typedef struct training_record {
    run_record run; /* holds the fastest step as its only run */
    lt_trainer_state state;
    int64_t first_step; /* the number of steps that were resumed from a checkpoint */
    double first_loss, total_seconds;
    const char *saved, *checkpoint; /* paths, or NULL */
    history history;                /* kept only with --json */
} training_record;

/* Takes a run's summary, but keeps an earlier promise that is larger. */
void keep_largest_promise(run_record *record, const lt_summary *summary);

/* As print_run_json, but for an object that the caller has begun. Without a session, it lists no outputs. */
void finish_run_json(const lt_session *session, const run_record *record);

/* These print one object for programs. A failure to write shows in ferror(stdout). */
void print_run_json(const lt_session *session, const run_record *record);
void print_training_json(const training_record *record);

#endif

/* What a command prints on standard output, as tables or as JSON. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "arguments.h"
#include "history.h"

typedef struct run_record {
    lt_summary summary;
    int64_t peak_bytes;
    double *seconds;
    int runs;
    lt_report *profile;        /* of the fastest run; NULL unless asked for */
    int fastest;               /* that run */
    double multiply_add_limit; /* a second; with a profile only */
} run_record;

typedef struct training_record {
    run_record run; /* with the fastest step as its one run */
    lt_trainer_state state;
    int64_t first_step; /* those before it are a checkpoint's */
    double first_loss, total_seconds;
    const char *saved, *checkpoint; /* may be NULL */
    history history;                /* for JSON only */
} training_record;

/* Writes the page, if one is asked for, and then prints the plan. Frees the report. */
lt_status show_plan(lt_session *session, lt_report *report, const arguments *parsed, lt_error *error);

void print_run_tables(const lt_session *session, const run_record *record);
void print_training_tables(const training_record *record);

void print_run_json(const lt_session *session, const run_record *record);
void print_training_json(const training_record *record);

#endif

#include "record.h"

#include "text.h"

void keep_largest_promise(run_record *record, const lt_summary *summary) {
    lt_summary earlier = record->summary;
    record->summary = *summary;
    if (earlier.planned_bytes > summary->planned_bytes)
        record->summary.planned_bytes = earlier.planned_bytes;
    if (earlier.host_bytes > summary->host_bytes)
        record->summary.host_bytes = earlier.host_bytes;
    if (earlier.spill_bytes > summary->spill_bytes)
        record->summary.spill_bytes = earlier.spill_bytes;
    if (earlier.budget_bytes > summary->budget_bytes) /* The smallest budget differs from file to file. */
        record->summary.budget_bytes = earlier.budget_bytes;
}

/* `skipped` is the number of characters that are still to be left out. */
static int print_rest(void *skipped, const char *text, size_t length) {
    size_t *left = skipped, now = *left < length ? *left : length;
    *left -= now;
    return write_to_stream(stdout, text + now, length - now);
}

/* Fills in the members that runs and training share, and prints the record. */
static void print_json(lt_run_record *json, const run_record *record, bool begun) {
    json->size = sizeof *json;
    json->summary = &record->summary;
    json->peak_bytes = record->peak_bytes;
    json->profile = record->profile;
    json->multiply_add_limit = record->multiply_add_limit;
    (void)lt_run_record_write(json, print_rest, &(size_t){begun}, NULL);
}

static bool measurement_of_run(void *user, int64_t index, double *seconds, double *loss) {
    const run_record *record = user;
    *seconds = index < record->runs ? record->seconds[index] : 0;
    *loss = 0;
    return index < record->runs;
}

static void print_runs(const lt_session *session, const run_record *record, bool begun) {
    for (int i = 0; i < lt_session_output_count(session); i++)
        record->outputs[i] = lt_session_result(session, i);
    lt_run_record json = {
        .measurement = measurement_of_run, .user = (void *)record, .outputs = session ? record->outputs : NULL};
    print_json(&json, record, begun);
}

void print_run_json(const lt_session *session, const run_record *record) {
    print_runs(session, record, false);
}

void finish_run_json(const lt_session *session, const run_record *record) {
    print_runs(session, record, true);
}

static bool measurement_of_step(void *steps, int64_t index, double *seconds, double *loss) {
    step_record step;
    if (!history_read(steps, index, &step))
        return false;
    *seconds = step.seconds;
    *loss = step.loss;
    return true;
}

void print_training_json(const training_record *record) {
    lt_run_record json = {.measurement = measurement_of_step,
                          .user = (void *)&record->history,
                          .training = &record->state,
                          .resumed_steps = record->first_step,
                          .save_path = record->saved,
                          .checkpoint_path = record->checkpoint};
    print_json(&json, &record->run, false);
}

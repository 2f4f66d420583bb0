#include "record.h"

#include "text.h"

/* Fills in the members that runs and training share, and prints the record. */
static void print_json(lt_run_record *json, const run_record *record) {
    json->size = sizeof *json;
    json->summary = &record->summary;
    json->peak_bytes = record->peak_bytes;
    json->profile = record->profile;
    json->multiply_add_limit = record->multiply_add_limit;
    (void)lt_run_record_write(json, write_to_stream, stdout, NULL);
}

static bool measurement_of_run(void *user, int64_t index, double *seconds, double *loss) {
    const run_record *record = user;
    *seconds = index < record->runs ? record->seconds[index] : 0;
    *loss = 0;
    return index < record->runs;
}

void print_run_json(const lt_session *session, const run_record *record) {
    for (int i = 0; i < lt_session_output_count(session); i++)
        record->outputs[i] = lt_session_result(session, i);
    lt_run_record json = {.measurement = measurement_of_run, .user = (void *)record, .outputs = record->outputs};
    print_json(&json, record);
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
    print_json(&json, &record->run);
}

/* One JSON object for programs. docs/cli.md lists the keys. */
#include <inttypes.h>

#include "output.h"
#include "text.h"

static const char *separator(int index) {
    return index ? ", " : "";
}

static void print_member(const char *before, const char *key, const char *text) {
    printf("%s\"%s\": ", before, key);
    print_json_string(text);
}

static void print_type(lt_dtype dtype, const lt_shape *shape) {
    printf(", \"dtype\": \"%s\", \"shape\": [", lt_dtype_name(dtype));
    for (int axis = 0; axis < shape->rank; axis++)
        printf("%s%" PRId64, separator(axis), shape->dims[axis]);
    putchar(']');
}

static void print_summary(const lt_summary *summary) {
    printf("{\"planned_bytes\": %" PRId64 ", \"budget_bytes\": %" PRId64 ", \"data_dependent\": %s, "
           "\"spill_bytes\": %" PRId64 ", \"estimated_seconds\": %.6g, \"threads\": %d, \"instruction_set\": \"%s\"",
           summary->planned_bytes, summary->budget_bytes, summary->data_dependent ? "true" : "false",
           summary->spill_bytes, summary->estimated_seconds, summary->threads, summary->instruction_set);
}

/* Passes an object on without its opening brace, so that its members join those before. */
static int write_members(void *begun, const char *text, size_t length) {
    size_t skipped = !*(bool *)begun;
    *(bool *)begun = true;
    return write_to_stream(stdout, text + skipped, length - skipped);
}

/* Ends the object. */
static void print_profile(const run_record *record) {
    if (!record->profile) {
        puts("}");
        return;
    }
    printf(",\n \"multiply_add_limit\": %.6g,\n ", record->multiply_add_limit);
    (void)lt_report_write(record->profile, LT_FORMAT_JSON, write_members, &(bool){false}, NULL);
}

void print_run_json(const lt_session *session, const run_record *record) {
    print_summary(&record->summary);
    printf(", \"peak_bytes\": %" PRId64 ",\n \"seconds\": [", record->peak_bytes);
    for (int i = 0; i < record->runs; i++)
        printf("%s%.6g", separator(i), record->seconds[i]);
    fputs("],\n \"outputs\": [", stdout);
    const lt_tensor_info *result;
    for (int i = 0; (result = lt_session_result(session, i)); i++) {
        print_member(i ? ",\n  {" : "\n  {", "name", result->name);
        print_member(", ", "path", result->path);
        print_type(result->dtype, &result->shape);
        putchar('}');
    }
    putchar(']');
    print_profile(record);
}

void print_training_json(const training_record *record) {
    print_summary(&record->run.summary);
    printf(", \"peak_bytes\": %" PRId64 ",\n \"resumed_steps\": %" PRId64 ", \"steps\": %" PRId64
           ", \"steps_per_epoch\": %" PRId64 ", \"samples\": %" PRId64,
           record->run.peak_bytes, record->first_step, record->state.steps, record->state.steps_per_epoch,
           record->state.samples);
    print_member(", ", "saved", record->saved);
    print_member(", ", "checkpoint", record->checkpoint);
    fputs(",\n \"losses\": [", stdout);
    history_print(&record->history, true);
    fputs("],\n \"seconds\": [", stdout);
    history_print(&record->history, false);
    putchar(']');
    print_profile(&record->run);
}

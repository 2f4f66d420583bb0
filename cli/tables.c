#include "tables.h"

#include <inttypes.h>
#include <stdlib.h>

#include "text.h"

#define MAX_KINDS 64

/* The granule and the axis: "4@1" is four slices at a time along axis 1. */
static phrase format_step(const lt_task_info *task) {
    phrase step = {"whole"};
    if (task->axis >= 0)
        snprintf(step.text, sizeof step.text, "%" PRId64 "@%d", task->granule, task->axis);
    return step;
}

static void print_task_start(const lt_report *report, const lt_task_info *task) {
    const lt_layer_info *layer = lt_report_layer(report, task->layer);
    phrase primitive;
    snprintf(primitive.text, sizeof primitive.text, "%s %s", task->primitive, task->algorithm ? task->algorithm : "");
    fputs("  ", stdout);
    print_cell(layer ? layer->name : "-", 20);
    printf(" %-21.21s ", primitive.text);
    print_cell(format_shape(&task->shape).text, 19);
    printf(" %7s", format_step(task).text);
}

static void print_task_heading(void) {
    printf("  %-20s %-21s %-19s %7s", "layer", "primitive", "shape", "step");
}

static void print_stage_start(int index, const lt_stage_info *stage) {
    printf("stage %d", index + 1);
    if (stage->phase > 0)
        printf(" (phase %d)", stage->phase + 1);
    printf(": %" PRId64 " tile%s", stage->tiles, stage->tiles == 1 ? "" : "s");
    if (stage->teams > 1)
        printf(" on %d teams", stage->teams);
    printf(", %s live, estimated %s", format_bytes(stage->live_bytes).text,
           format_seconds(stage->estimated_seconds).text);
}

static void print_promise(const lt_summary *summary) {
    printf("planned peak     %s of a budget of %s%s\n", format_bytes(summary->planned_bytes).text,
           format_bytes(summary->budget_bytes).text,
           summary->data_dependent ? ", for the worst case: sizes depend on the data" : "");
    if (summary->gpu)
        printf("host's peak      %s of a budget of %s\n", format_bytes(summary->host_bytes).text,
               format_bytes(summary->host_budget_bytes).text);
}

static void print_time(const char *label, double seconds, const lt_summary *summary) {
    if (summary->gpu)
        printf("%-16s %s on %s", label, format_seconds(seconds).text, summary->device);
    else
        printf("%-16s %s on %d thread%s with %s", label, format_seconds(seconds).text, summary->threads,
               summary->threads == 1 ? "" : "s", summary->instruction_set);
}

/* ---- Profiles ---- */

static phrase format_share(double multiply_adds, double seconds, double limit) {
    phrase share = {""};
    if (multiply_adds > 0 && seconds > 0)
        snprintf(share.text, sizeof share.text, "%.0f%%", 100 * multiply_adds / seconds / limit);
    return share;
}

static void print_times(const run_record *record, const lt_task_info *task) {
    printf(" %9s %9s %6s\n", format_seconds(task->measured_seconds).text, format_seconds(task->estimated_seconds).text,
           format_share(task->multiply_adds, task->measured_seconds, record->multiply_add_limit).text);
}

/* Tasks that take under a ten-thousandth of the run are left to the JSON. */
static void print_timed_stages(const run_record *record) {
    double least = 1e-4 * record->seconds[record->fastest];
    const lt_stage_info *stage;
    for (int i = 0; (stage = lt_report_stage(record->profile, i)); i++) {
        print_stage_start(i, stage);
        printf(", took %s\n", format_seconds(stage->measured_seconds).text);
        for (int j = 0; j < stage->task_count; j++) {
            const lt_task_info *task = lt_report_task(record->profile, stage->first_task + j);
            if (task->measured_seconds < least)
                continue;
            print_task_start(record->profile, task);
            print_times(record, task);
        }
    }
}

static bool same_kind(const lt_task_info *a, const lt_task_info *b) {
    return a->primitive == b->primitive && a->algorithm == b->algorithm;
}

static void add_times(lt_task_info *sum, const lt_task_info *task) {
    sum->measured_seconds += task->measured_seconds;
    sum->estimated_seconds += task->estimated_seconds;
    sum->multiply_adds += task->multiply_adds;
}

static int slower_first(const void *a, const void *b) {
    double first = ((const lt_task_info *)a)->measured_seconds, second = ((const lt_task_info *)b)->measured_seconds;
    return (first < second) - (first > second);
}

static void print_kind(const run_record *record, const lt_task_info *kind) {
    printf("  %-20s %-49s", kind->primitive, kind->algorithm ? kind->algorithm : "");
    print_times(record, kind);
}

/* Prints one row for each primitive and algorithm, and returns the sums over all tasks. */
static lt_task_info print_kinds(const run_record *record) {
    lt_task_info kinds[MAX_KINDS], all = {.primitive = "all"};
    const lt_task_info *task;
    int count = 0;
    for (int i = 0; (task = lt_report_task(record->profile, i)); i++) {
        int at = 0;
        while (at < count && !same_kind(&kinds[at], task))
            at++;
        if (at == count && count < MAX_KINDS)
            kinds[count++] = (lt_task_info){.primitive = task->primitive, .algorithm = task->algorithm};
        add_times(&all, task);
        if (at < count)
            add_times(&kinds[at], task);
    }
    qsort(kinds, (size_t)count, sizeof *kinds, slower_first);
    for (int i = 0; i < count && kinds[i].measured_seconds > 0; i++)
        print_kind(record, &kinds[i]);
    return all;
}

static void print_profile(const run_record *record) {
    print_task_heading();
    printf(" %9s %9s %6s\n", "time", "estimate", "limit");
    print_timed_stages(record);
    printf("\n  %-70s %9s %9s %6s\n", "by primitive", "time", "estimate", "limit");
    lt_task_info all = print_kinds(record);
    print_kind(record, &all);
    putchar('\n');
    if (record->multiply_add_limit > 0)
        printf("limit            %.1f G multiply-adds a second, measured\n", record->multiply_add_limit * 1e-9);
    printf("outside steps    %s: planning, files, and the schedule\n",
           format_seconds(record->seconds[record->fastest] - all.measured_seconds).text);
}

static void print_resources(const run_record *record) {
    print_promise(&record->summary);
    printf("measured peak    %s%s\n", format_bytes(record->peak_bytes).text, record->summary.gpu ? " on the host" : "");
    if (record->summary.spill_bytes)
        printf("disk             %s\n", format_bytes(record->summary.spill_bytes).text);
}

void print_run_tables(const lt_session *session, const run_record *record) {
    if (record->profile)
        print_profile(record);
    const lt_tensor_info *result;
    for (int i = 0; (result = lt_session_result(session, i)); i++) {
        fputs(result->path ? "wrote            " : "computed         ", stdout);
        print_text(stdout, result->path ? result->path : result->name);
        bool strings = result->form && result->form->kind == LT_VALUE_STRINGS;
        printf(" (%s %s)\n", format_shape(&result->shape).text, strings ? "strings" : lt_dtype_name(result->dtype));
    }
    print_run_costs(record);
}

void print_run_costs(const run_record *record) {
    print_resources(record);
    print_time("time", record->seconds[record->fastest], &record->summary);
    if (record->runs > 1)
        printf(", the best of %d; the first took %s", record->runs, format_seconds(record->seconds[0]).text);
    putchar('\n');
}

static void print_path(const char *label, const char *path) {
    if (!path)
        return;
    printf("%-16s ", label);
    print_text(stdout, path);
    putchar('\n');
}

void print_training_tables(const training_record *record) {
    const lt_trainer_state *state = &record->state;
    int64_t taken = state->steps - record->first_step;
    if (record->run.profile)
        print_profile(&record->run);
    printf("steps            %" PRId64 ", at %" PRId64 " to an epoch of %" PRId64 " sample%s", state->steps,
           state->steps_per_epoch, state->samples, state->samples == 1 ? "" : "s");
    if (record->first_step)
        printf("; resumed after %" PRId64, record->first_step);
    putchar('\n');
    if (taken)
        printf("loss             %.6g, from %.6g\n", state->loss, record->first_loss);
    print_path("wrote", record->saved);
    print_path("checkpoint", record->checkpoint);
    print_resources(&record->run);
    if (taken) {
        print_time("time", record->total_seconds, &record->run.summary);
        printf("; the fastest step took %s\n", format_seconds(*record->run.seconds).text);
    }
}

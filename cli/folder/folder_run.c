#include "folder_run.h"

#include <stdlib.h>
#include <string.h>

#include "../process.h"
#include "../progress.h"
#include "../record.h"
#include "../tables.h"
#include "../text.h"

#define SHOWN_NAMES 3

typedef struct tally {
    run_record record; /* has the largest promise of any file, and the time of all as its only run */
    progress_bar bar;
    int done, failed;
    lt_status first_failure;
} tally;

/* ---- JSON, which is written file by file so that it takes no memory ---- */

static void put_text(const char *before, const char *text) {
    fputs(before, stdout);
    (void)lt_name_write(text, LT_FORMAT_JSON, 0, write_to_stream, stdout);
}

static void put_file(const folder *self, const entry *file, const lt_error *failure, double seconds,
                     const lt_tensor_info **outputs) {
    put_text(file == self->files.entries ? "\n{\"input\": " : ",{\"input\": ", input_path(&self->files, file).text);
    printf(", \"status\": %d", failure ? (int)failure->status : 0);
    put_text(", \"error\": ", failure ? failure->message : NULL);
    fputs(failure ? ", \"outputs\": []}\n" : ", ", stdout);
    run_record record = {*lt_session_summary(self->session), process_peak_bytes(), &seconds, 1, .outputs = outputs};
    if (!failure)
        finish_run_json(self->session, &record);
}

static void put_end(const folder *self, const tally *all) {
    fputs("],\n \"skipped\": [", stdout);
    for (int i = self->input_count; i < self->files.count; i++)
        put_text(i > self->input_count ? ", " : "", input_path(&self->files, &self->files.entries[i]).text);
    printf("],\n \"failed\": %d,\n ", all->failed);
    finish_run_json(NULL, &all->record);
}

/* ---- Text ---- */

static void print_summary(const folder *self, const tally *all) {
    printf("wrote            the outputs of %d of %d file%s under ", all->done, self->input_count,
           self->input_count == 1 ? "" : "s");
    print_text(stdout, self->parsed->output_directory);
    int skipped = self->files.count - self->input_count;
    if (skipped)
        printf("\nskipped          %d that %s no picture or array: ", skipped, skipped == 1 ? "is" : "are");
    for (int i = 0; i < skipped && i < SHOWN_NAMES; i++) {
        print_text(stdout, self->files.entries[self->input_count + i].name);
        fputs(i + 1 == skipped ? "" : i + 1 == SHOWN_NAMES ? ", ..." : ", ", stdout);
    }
    putchar('\n');
    if (all->done)
        print_run_costs(&all->record);
}

/* A message about the model or the budget does not name the file. */
static void name_file(const char *path, lt_error *error) {
    lt_error unnamed = *error;
    if (strncmp(unnamed.message, path, strlen(path)) != 0)
        fail(error, unnamed.status, "%.300s: %.700s", path, unnamed.message);
}

/* ---- Running ---- */

static lt_status attempt(folder *self, const entry *file, const char *output, bool frugal, tally *all,
                         lt_error *error) {
    lt_run_options options = {.size = sizeof options, .progress = progress_report, .user = &all->bar};
    lt_status status = bind_entry(self, file, output, frugal, error);
    if (status != LT_OK)
        return release_entry(self, status, error);
    status = lt_session_run(self->session, &options, error);
    if (status != LT_ERROR_BUDGET)
        keep_largest_promise(&all->record, lt_session_summary(self->session));
    return release_entry(self, status, error);
}

static lt_status run_entry(folder *self, entry *file, tally *all, lt_error *error) {
    path_text output = output_path(self->parsed->output_directory, file);
    TRY(check_output_is_own(&self->files, file, output.text, error));
    bool is_new = file_is_absent(output.text);
    lt_status status = attempt(self, file, output.text, false, all, error);
    if (status == LT_ERROR_BUDGET) /* The memory that lets files share a plan is no reason to refuse one. */
        status = attempt(self, file, output.text, true, all, error);
    if (status == LT_OK)
        identify_file(output.text, &file->written);
    else if (is_new)
        remove_empty_directory(output.text);
    return status;
}

/* Fails only if the other files would fare no better. */
static lt_status run_and_report(folder *self, entry *file, tally *all, lt_error *error) {
    double start = process_seconds();
    lt_status status = process_interrupted() ? fail(error, LT_ERROR_CANCELLED, "the run was cancelled")
                                             : run_entry(self, file, all, error);
    bool is_fatal = status == LT_ERROR_CANCELLED || (status == LT_ERROR_USAGE && all->done == 0);
    if (status != LT_OK && !is_fatal) {
        name_file(input_path(&self->files, file).text, error);
        progress_clear(&all->bar);
        complain("", error->message);
    }
    all->first_failure = all->failed ? all->first_failure : status;
    all->failed += status != LT_OK;
    all->done += status == LT_OK;
    if (self->parsed->json)
        put_file(self, file, status == LT_OK ? NULL : error, process_seconds() - start, all->record.outputs);
    return is_fatal ? status : LT_OK;
}

static lt_status run_all(folder *self, const lt_tensor_info **outputs, lt_error *error) {
    double seconds = -process_seconds();
    tally all = {
        .record = {.summary = *lt_session_summary(self->session), .seconds = &seconds, .runs = 1, .outputs = outputs},
        .bar = progress_start(self->input_count)};
    all.bar.terminal &= !self->parsed->json || !process_is_terminal(stdout);
    if (self->parsed->json)
        fputs("{\"files\": [", stdout);
    lt_status status = LT_OK;
    for (; status == LT_OK && all.bar.run < self->input_count; all.bar.run++) {
        snprintf(all.bar.note, sizeof all.bar.note, "%d/%d", all.bar.run + 1, self->input_count);
        status = run_and_report(self, &self->files.entries[all.bar.run], &all, error);
    }
    progress_clear(&all.bar);
    seconds += process_seconds();
    all.record.peak_bytes = process_peak_bytes();
    if (self->parsed->json)
        put_end(self, &all);
    else if (status == LT_OK || all.done)
        print_summary(self, &all);
    if (status != LT_OK || !all.failed)
        return status;
    return fail(error, all.first_failure, "%.700s: %d of %d files failed", self->files.folder, all.failed,
                self->input_count);
}

lt_status run_folder(folder *self, lt_error *error) {
    const lt_tensor_info **outputs =
        calloc((size_t)lt_session_output_count(self->session) + 1, sizeof(const lt_tensor_info *));
    lt_status status = outputs ? run_all(self, outputs, error) : fail(error, LT_ERROR_SYSTEM, "out of memory");
    free(outputs);
    return status;
}

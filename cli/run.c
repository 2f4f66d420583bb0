#include "run.h"

#include <stdlib.h>

#include "folder/folder_run.h"
#include "model.h"
#include "process.h"
#include "progress.h"
#include "tables.h"
#include "text.h"

/* Keeps the profile of the fastest run, and the largest promise of any. */
static void record_run(const lt_session *session, double seconds, lt_report *profile, run_record *record) {
    keep_largest_promise(record, lt_session_summary(session));
    record->seconds[record->runs] = seconds;
    if (seconds <= record->seconds[record->fastest]) {
        record->fastest = record->runs;
        lt_report_free(record->profile);
        record->profile = profile;
    } else {
        lt_report_free(profile);
    }
    record->runs++;
}

static lt_status run_repeatedly(lt_session *session, const arguments *parsed, images *pictures, run_record *record,
                                lt_error *error) {
    progress_bar bar = progress_start(parsed->repeat);
    lt_report *profile = NULL;
    lt_run_options options = {.size = sizeof options,
                              .progress = progress_report,
                              .user = &bar,
                              .profile = parsed->profile ? &profile : NULL};
    lt_status status = LT_OK;
    for (; bar.run < parsed->repeat && status == LT_OK; bar.run++) {
        double start = process_seconds();
        forget_pixels(pictures);
        status = lt_session_run(session, &options, error);
        record_run(session, process_seconds() - start, profile, record);
    }
    progress_clear(&bar);
    return status;
}

static lt_status run(lt_session *session, const arguments *parsed, images *pictures, lt_error *error) {
    /* Nothing is allocated after the runs, since the command must not fail once it has replaced the outputs. */
    run_record record = {.seconds = calloc((size_t)parsed->repeat, sizeof(double)),
                         .outputs =
                             calloc((size_t)lt_session_output_count(session) + 1, sizeof(const lt_tensor_info *))};
    lt_status status = record.seconds && record.outputs ? run_repeatedly(session, parsed, pictures, &record, error)
                                                        : fail(error, LT_ERROR_SYSTEM, "out of memory");
    if (status == LT_OK) {
        record.multiply_add_limit = parsed->profile ? lt_session_multiply_add_limit(session) : 0;
        record.peak_bytes = process_peak_bytes();
        if (parsed->json)
            print_run_json(session, &record);
        else
            print_run_tables(session, &record);
    }
    lt_report_free(record.profile);
    free(record.seconds);
    free(record.outputs);
    return status;
}

lt_status run_command(const arguments *parsed, lt_error *error) {
    model opened;
    lt_status status = open_model(&opened, parsed, true, error);
    if (status == LT_OK)
        status = opened.folder.session ? run_folder(&opened.folder, error)
                                       : run(opened.session, parsed, &opened.pictures, error);
    return close_model(&opened, status, error);
}

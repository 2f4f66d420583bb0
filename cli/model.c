#include "model.h"

#include <stdlib.h>

#include "inputs.h"
#include "output.h"
#include "process.h"
#include "progress.h"
#include "text.h"
#include "train.h"

static void warn(void *user, const char *message) {
    (void)user;
    complain("warning: ", message);
}

static lt_status plan(lt_session *session, const arguments *parsed, lt_error *error) {
    lt_report *report;
    TRY(lt_session_plan(session, &report, error));
    return show_plan(session, report, parsed, error);
}

/* Keeps the profile of the fastest run, and the largest promise of any. */
static void record_run(const lt_session *session, double seconds, lt_report *profile, run_record *record) {
    int64_t earlier = record->summary.planned_bytes;
    record->summary = *lt_session_summary(session);
    if (earlier > record->summary.planned_bytes)
        record->summary.planned_bytes = earlier;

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
    run_record record = {.seconds = calloc((size_t)parsed->repeat, sizeof(double))};
    if (!record.seconds)
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    lt_status status = run_repeatedly(session, parsed, pictures, &record, error);
    if (status == LT_OK) {
        record.multiply_add_limit = parsed->profile ? lt_session_multiply_add_limit(session) : 0;
        record.peak_bytes = process_peak_bytes();
        (parsed->json ? print_run_json : print_run_tables)(session, &record);
    }
    lt_report_free(record.profile);
    free(record.seconds);
    return status;
}

/* Binds everything, and plans or runs. A plan is for a run that writes files, wherever they go; it creates none. */
static lt_status use_session(lt_session *session, const arguments *parsed, images *pictures, input_source **sources,
                             lt_error *error) {
    TRY(set_channel_axes(session, &parsed->processing, error));
    if (parsed->writes_png)
        TRY(write_outputs_as_png(pictures, session, parsed->output_scale ? parsed->output_scale : UINT8_MAX, error));
    TRY(bind_inputs(session, parsed, pictures, sources, error));
    const char *directory = parsed->output_directory;
    if (directory || parsed->command == COMMAND_PLAN)
        TRY(lt_bind_output_directory(session, directory ? directory : ".", error));
    return parsed->command == COMMAND_PLAN ? plan(session, parsed, error) : run(session, parsed, pictures, error);
}

lt_status use_model(const arguments *parsed, lt_error *error) {
    images pictures = {.code_bytes = set_aside_image_code()};
    lt_session_options options = {.size = sizeof options,
                                  .budget_bytes = parsed->budget,
                                  .reserved_bytes = process_reserved_bytes() - pictures.code_bytes,
                                  .spill_directory = parsed->spill_directory,
                                  .warn = parsed->compared ? NULL : warn,
                                  .threads = parsed->threads,
                                  .no_winograd = parsed->no_winograd,
                                  .eval = parsed->eval,
                                  .seed = parsed->seed,
                                  .profiled = parsed->profile,
                                  .precision = parsed->precision,
                                  .single_run = parsed->repeat == 1 && !parsed->trains};
    process_allow_many_files();
    if (parsed->trains)
        return use_trainer(parsed, &options, error);
    lt_session *session;
    TRY(lt_session_open(parsed->model, &options, &session, error));
    input_source *sources = NULL;
    lt_status status = use_session(session, parsed, &pictures, &sources, error);
    status = close_images(&pictures, status, error);
    lt_session_close(session);
    free(sources);
    return status;
}

#include "session/reports.h"

#include <stdio.h>

#include "base/new_file.h"
#include "report/finish.h"
#include "session/guard.h"
#include "session/ports.h"

/* Inputs beyond this are left out of the report's heading. */
#define HEADING_BYTES 400

lt_status lt_finish_session_report(const lt_session *session, const lt_memory_estimate *estimate,
                                   lt_report_context context, lt_report *report, lt_error *error) {
    char inputs[HEADING_BYTES + sizeof(lt_shape_string) + 128] = "";
    int length = 0, i = 0;
    for (; i < session->input_count && length < HEADING_BYTES; i++)
        length += snprintf(inputs + length, sizeof inputs - (size_t)length, "%s%.80s %s", i ? ", " : "",
                           session->bindings[i].declared.name, lt_shape_text(&session->given[i].shape).text);
    if (i < session->input_count)
        (void)snprintf(inputs + length, sizeof inputs - (size_t)length, " and %d more", session->input_count - i);
    context.model_path = lt_session_model_path(session);
    context.inputs = inputs;
    context.summary = session->summary;
    context.floor = estimate->floor;
    context.floor.seconds = estimate->phases > 1 ? 0 : context.floor.seconds; /* It is the time of one phase only. */
    context.may_spill = session->spill || lt_session_device(session);
    return lt_report_finish(report, &context, error);
}

lt_status lt_end_planning(lt_session *session, lt_status status, lt_report *made, lt_report **report) {
    lt_close_files(session);
    if (status == LT_OK && report)
        *report = made;
    else
        lt_report_free(made);
    return status;
}

typedef struct destination {
    lt_file *file;
    int64_t offset;
    lt_error error;
} destination;

static int write_to_file(void *user, const char *text, size_t length) {
    destination *to = user;
    to->offset += (int64_t)length;
    return lt_file_write(to->file, to->offset - (int64_t)length, text, (int64_t)length, &to->error) != LT_OK;
}

lt_status lt_session_save_report(lt_session *session, const lt_report *report, lt_format format, const char *path,
                                 lt_error *error) {
    if (!session || !report)
        return lt_fail(error, LT_ERROR_USAGE, "lt_session_save_report needs a session and a report");
    LT_TRY(lt_prepare_path(session, path, error));
    destination to = {0};
    lt_status status = lt_file_create(&session->open_files, path, &to.file, error);
    if (status == LT_OK)
        status = lt_report_write(report, format, write_to_file, &to, error);
    if (status == LT_OK)
        status = lt_file_commit(to.file, error);
    if (to.error.status != LT_OK && error)
        *error = to.error;
    lt_file_close(to.file);
    lt_zone_release(&session->open_files);
    return status;
}

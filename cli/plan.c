#include "plan.h"

#include "model.h"
#include "text.h"

static bool has_16_bit_tasks(const lt_report *report) {
    const lt_task_info *task;
    for (int i = 0; (task = lt_report_task(report, i)); i++)
        if (task->dtype == LT_F16 || task->dtype == LT_BF16)
            return true;
    return false;
}

/* Call close_model whether or not this succeeds. */
static lt_status open_and_plan(model *opened, const arguments *parsed, bool warns, lt_report **report,
                               lt_error *error) {
    TRY(open_model(opened, parsed, warns, error));
    if (parsed->streams)
        return lt_stream_plan(opened->session, &opened->stream.options, report, error);
    return opened->trainer ? lt_trainer_plan(opened->trainer, report, error)
                           : lt_session_plan(opened->session, report, error);
}

/* Plans the model anew in `precision`, and adds the result to `report`, unless that plan fails or does not fit. */
static void add_precision(lt_report *report, const arguments *parsed, lt_precision precision) {
    arguments changed = *parsed;
    changed.precision = precision;
    model other;
    lt_report *other_report = NULL; /* a trainer looks for the smallest budget only if a report is asked for */
    lt_error ignored;
    lt_status status = open_and_plan(&other, &changed, false, &other_report, &ignored);
    if (status == LT_OK)
        lt_report_add_precision(report, precision, lt_session_summary(other.session), NULL);
    lt_report_free(other_report);
    close_model(&other, status, &ignored);
}

static void compare_precisions(const lt_session *session, lt_report *report, const arguments *parsed) {
    if (has_16_bit_tasks(report))
        add_precision(report, parsed, LT_PRECISION_FP32);
    else
        lt_report_add_precision(report, LT_PRECISION_FP32, lt_session_summary(session), NULL);
    add_precision(report, parsed, LT_PRECISION_BF16);
    add_precision(report, parsed, LT_PRECISION_FP16);
}

/* Writes the page, if one is asked for, and then prints the plan. */
static lt_status show_plan(lt_session *session, lt_report *report, const arguments *parsed, lt_error *error) {
    /* Comparing triples the planning time, which a script that reads one figure should not have to wait for. */
    if (parsed->precision == LT_PRECISION_OF_MODEL && (!parsed->json || parsed->full))
        compare_precisions(session, report, parsed);
    if (parsed->html)
        TRY(lt_session_save_report(session, report, LT_FORMAT_HTML, parsed->html, error));
    lt_format format = parsed->json ? LT_FORMAT_JSON : parsed->full ? LT_FORMAT_FULL_TEXT : LT_FORMAT_TEXT;
    lt_status status = lt_report_write(report, format, write_to_stream, stdout, error);
    /* command.c reports a failure of standard output, with the system's reason. */
    return ferror(stdout) ? LT_OK : status;
}

lt_status plan_command(const arguments *parsed, lt_error *error) {
    model opened;
    lt_report *report = NULL;
    lt_status status = open_and_plan(&opened, parsed, true, &report, error);
    if (status == LT_OK)
        status = show_plan(opened.session, report, parsed, error);
    lt_report_free(report);
    return close_model(&opened, status, error);
}

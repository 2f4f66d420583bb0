/* Shows a plan, which the library itself puts into words. */
#include "model.h"
#include "output.h"
#include "text.h"

static bool has_halves(const lt_report *report) {
    const lt_task_info *task;
    for (int i = 0; (task = lt_report_task(report, i)); i++)
        if (task->dtype == LT_F16 || task->dtype == LT_BF16)
            return true;
    return false;
}

/* Plans again in each other precision. One that does not fit the budget is left out. */
static void compare_precisions(const lt_session *session, lt_report *report, const arguments *parsed) {
    lt_summary summary;
    arguments other = *parsed;
    other.compared = &summary;
    for (other.precision = LT_PRECISION_FP32; other.precision <= LT_PRECISION_FP16; other.precision++) {
        lt_error ignored;
        summary = *lt_session_summary(session);
        if ((other.precision == LT_PRECISION_FP32 && !has_halves(report)) || use_model(&other, &ignored) == LT_OK)
            lt_report_add_precision(report, other.precision, &summary, NULL);
    }
}

lt_status show_plan(lt_session *session, lt_report *report, const arguments *parsed, lt_error *error) {
    if (parsed->compared) {
        *parsed->compared = *lt_session_summary(session);
        lt_report_free(report);
        return LT_OK;
    }
    /* It triples the time, which a script that reads one figure should not have to wait for. */
    if (parsed->precision == LT_PRECISION_OF_MODEL && (!parsed->json || parsed->full))
        compare_precisions(session, report, parsed);
    lt_format format = parsed->json ? LT_FORMAT_JSON : parsed->full ? LT_FORMAT_FULL_TEXT : LT_FORMAT_TEXT;
    lt_status status = LT_OK;
    if (parsed->html)
        status = lt_session_save_report(session, report, LT_FORMAT_HTML, parsed->html, error);
    if (status == LT_OK)
        status = lt_report_write(report, format, write_to_stream, stdout, error);
    lt_report_free(report);
    /* The caller says why standard output failed. */
    return ferror(stdout) ? LT_OK : status;
}

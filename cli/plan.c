/* Shows a plan, which the library itself puts into words. */
#include "output.h"
#include "text.h"

lt_status show_plan(lt_session *session, lt_report *report, const arguments *parsed, lt_error *error) {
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

/* The public calls that write reports, records, documents and names. */
#include <string.h>

#include "base/options.h"
#include "formats/json_writer.h"
#include "report/contents.h"
#include "report/describe.h"
#include "report/json.h"
#include "report/render/columns.h"
#include "report/render/page.h"
#include "report/render/terminal.h"

#define BUFFER_BYTES 1024

static lt_writer report_writer(lt_write_callback write, void *user, lt_buffer buffer, lt_error *error) {
    return lt_callback_writer(write, user, "the report could not be written", buffer, error);
}

lt_status lt_document_write(const char *json, lt_format format, lt_write_callback write, void *user, lt_error *error) {
    if (!json || !write || (format != LT_FORMAT_TEXT && format != LT_FORMAT_FULL_TEXT && format != LT_FORMAT_HTML))
        return lt_fail(error, LT_ERROR_USAGE, "lt_document_write needs a document, a callback, and text or HTML");
    lt_heap heap = {0};
    lt_zone zone = {.heap = &heap};
    lt_document document;
    lt_status status = lt_document_read(json, &zone, &document, error);
    if (status == LT_OK) {
        lt_writer out = report_writer(write, user, LT_STACK_BUFFER(BUFFER_BYTES), error);
        if (format == LT_FORMAT_HTML)
            lt_render_page(&out, &document, json);
        else
            lt_render_text(&out, &document, format == LT_FORMAT_FULL_TEXT);
        status = lt_writer_flush(&out);
    }
    lt_zone_release(&zone);
    return status;
}

static int append_to_memory(void *end, const char *text, size_t length) {
    memcpy(*(char **)end, text, length);
    *(char **)end += length;
    return 0;
}

/* The document is produced twice: once to measure it, and once into memory of that size. */
static lt_status write_for_people(const lt_report *report, lt_format format, lt_write_callback write, void *user,
                                  lt_error *error) {
    lt_heap heap = {0};
    lt_writer counter = {0};
    lt_put_report_document(&counter, report);
    char *document = lt_heap_alloc(&heap, counter.bytes + 1), *end = document;
    if (!document)
        return lt_out_of_memory(error);
    lt_writer out = report_writer(append_to_memory, (void *)&end, LT_STACK_BUFFER(BUFFER_BYTES), NULL);
    lt_put_report_document(&out, report);
    (void)lt_writer_flush(&out);
    lt_status status = lt_document_write(document, format, write, user, error);
    lt_heap_free(&heap, document, counter.bytes + 1);
    return status;
}

lt_status lt_report_write(const lt_report *report, lt_format format, lt_write_callback write, void *user,
                          lt_error *error) {
    if (!report || !write)
        return lt_fail(error, LT_ERROR_USAGE, "lt_report_write needs a report and a callback");
    if (format == LT_FORMAT_JSON) {
        lt_writer out = report_writer(write, user, LT_STACK_BUFFER(BUFFER_BYTES), error);
        lt_put_report_json(&out, report);
        return lt_writer_flush(&out);
    }
    if (!report->planned)
        return lt_fail(error, LT_ERROR_USAGE, "a profile is written only as JSON");
    return write_for_people(report, format, write, user, error);
}

lt_status lt_run_record_write(const lt_run_record *record, lt_write_callback write, void *user, lt_error *error) {
    lt_run_record known;
    LT_TRY(lt_copy_options(&known, sizeof known, record, error));
    if (!known.summary || !write)
        return lt_fail(error, LT_ERROR_USAGE, "lt_run_record_write needs a record with a summary, and a callback");
    lt_writer out = report_writer(write, user, LT_STACK_BUFFER(BUFFER_BYTES), error);
    lt_put_record_json(&out, &known);
    return lt_writer_flush(&out);
}

lt_status lt_name_write(const char *name, lt_format format, int columns, lt_write_callback write, void *user) {
    if (!write || (format != LT_FORMAT_JSON && (format != LT_FORMAT_TEXT || !name)))
        return LT_ERROR_USAGE;
    lt_writer out = report_writer(write, user, LT_STACK_BUFFER(BUFFER_BYTES), NULL);
    if (format == LT_FORMAT_JSON)
        lt_json_put_string(&(lt_json_writer){.out = &out}, NULL, name);
    else
        lt_put_cell(&out, name, columns > 0 ? columns : lt_columns(name));
    return lt_writer_flush(&out);
}

/* Writes a report in any format. */
#include <string.h>

#include "report/contents.h"

typedef struct gathering {
    char *text; /* NULL to count only */
    size_t length;
} gathering;

static int gather(void *user, const char *text, size_t length) {
    gathering *so_far = user;
    if (so_far->text)
        memcpy(so_far->text + so_far->length, text, length);
    so_far->length += length;
    return 0;
}

static size_t gather_document(const lt_report *report, gathering into) {
    lt_writer out = {.write = gather, .user = &into};
    lt_put_report_document(&out, report);
    (void)lt_writer_finish(&out, NULL);
    return into.length;
}

lt_status lt_report_write(const lt_report *report, lt_format format, lt_write_callback write, void *user,
                          lt_error *error) {
    if (!report || !write)
        return lt_fail(error, LT_ERROR_USAGE, "lt_report_write needs a report and a callback");
    if (format == LT_FORMAT_JSON) {
        lt_writer out = {.write = write, .user = user};
        lt_put_report_json(&out, report);
        return lt_writer_finish(&out, error);
    }
    if (!report->planned)
        return lt_fail(error, LT_ERROR_USAGE, "a profile is written only as JSON");
    lt_heap heap = {0};
    int64_t bytes = (int64_t)gather_document(report, (gathering){0}) + 1;
    char *document = lt_heap_alloc(&heap, bytes);
    if (!document)
        return lt_out_of_memory(error);
    gather_document(report, (gathering){.text = document});
    lt_status status = lt_document_write(document, format, write, user, error);
    lt_heap_free(&heap, document, bytes);
    return status;
}

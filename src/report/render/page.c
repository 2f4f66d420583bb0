#include "report/render/page.h"

#include <string.h>

#include "report/render/terminal.h"

/* The template, which cmake/page.cmake joins from page.html, page.css and page.js. */
static const char page[] = {
#include "page.inc"
    0};

static const char text_mark[] = "{{text}}", json_mark[] = "{{json}}";

static int put_escaped(void *page_writer, const char *text, size_t length) {
    for (const char *at = text; at < text + length; at++)
        if (*at == '<' || *at == '&')
            lt_put_text(page_writer, *at == '<' ? "&lt;" : "&amp;");
        else
            lt_put_bytes(page_writer, at, 1);
    return 0;
}

/* Puts the template from `from` up to `mark`, and returns the rest of it after the mark. */
static const char *put_until(lt_writer *out, const char *from, const char *mark) {
    const char *end = strstr(from, mark);
    lt_put_bytes(out, from, end - from);
    return end + strlen(mark);
}

void lt_render_page(lt_writer *out, const lt_document *document, const char *json) {
    const char *rest = put_until(out, page, text_mark);
    lt_writer escaping = lt_callback_writer(put_escaped, out, "", LT_STACK_BUFFER(LT_MIN_BUFFER_BYTES), NULL);
    lt_render_text(&escaping, document, false);
    (void)lt_writer_flush(&escaping);
    rest = put_until(out, rest, json_mark);
    /* Only a '<' can end a script element, and JSON has one only inside a string. */
    for (; *json; json++)
        if (*json == '<')
            lt_put_text(out, "\\u003c");
        else
            lt_put_bytes(out, json, 1);
    lt_put_text(out, rest);
}

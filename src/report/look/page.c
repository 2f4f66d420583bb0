/* A document as a page: the template, with the text for readers without scripts, and the JSON that its script draws. */
#include <string.h>

#include "report/look/document.h"

/* The build makes this of page.html, page.css and page.js. */
static const char page[] = {
#include "page.inc"
    0};

static const char text_mark[] = "{{text}}", json_mark[] = "{{json}}";

static int put_escaped(void *page_writer, const char *text, size_t length) {
    for (const char *at = text; at < text + length; at++)
        if (*at == '<' || *at == '&')
            lt_put(page_writer, *at == '<' ? "&lt;" : "&amp;");
        else
            lt_put_bytes(page_writer, at, 1);
    return 0;
}

/* Puts the template from `from` up to `mark`, and returns what follows that. */
static const char *put_until(lt_writer *out, const char *from, const char *mark) {
    const char *end = strstr(from, mark);
    lt_put_bytes(out, from, (size_t)(end - from));
    return end + strlen(mark);
}

void lt_put_page(lt_writer *out, const lt_document *document, const char *json) {
    const char *rest = put_until(out, page, text_mark);
    lt_writer escaping = {.write = put_escaped, .user = out};
    lt_put_text(&escaping, document, false);
    (void)lt_writer_finish(&escaping, NULL);
    rest = put_until(out, rest, json_mark);
    /* Only a '<' can end a script element, and JSON has one only inside a string. */
    for (; *json; json++)
        if (*json == '<')
            lt_put(out, "\\u003c");
        else
            lt_put_bytes(out, json, 1);
    lt_put(out, rest);
}

/* Renders a document as an HTML page that needs no other file. */
#ifndef LT_REPORT_RENDER_PAGE_H
#define LT_REPORT_RENDER_PAGE_H

#include "base/writer.h"
#include "report/render/document.h"

/* The page's script draws `json`, which is the text that `document` was read from. Browsers without scripts show
 * `document` as plain text. */
void lt_render_page(lt_writer *out, const lt_document *document, const char *json);

#endif

/* Renders a document as plain text for a terminal. */
#ifndef LT_REPORT_RENDER_TERMINAL_H
#define LT_REPORT_RENDER_TERMINAL_H

#include "base/writer.h"
#include "report/render/document.h"

/* No line is wider than 100 columns. Unless `full` is true, each table is cut to its limit of rows. */
void lt_render_text(lt_writer *out, const lt_document *document, bool full);

#endif

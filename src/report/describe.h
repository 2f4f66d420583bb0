/* Describes a plan for people. */
#ifndef LT_REPORT_DESCRIBE_H
#define LT_REPORT_DESCRIBE_H

#include "base/writer.h"

/* Puts a plan's report into words and sections, as the JSON of a document (report/render/document.h). */
void lt_put_report_document(lt_writer *out, const lt_report *report);

#endif

/* The JSON objects that programs read. docs/cli.md lists their keys. */
#ifndef LT_REPORT_JSON_H
#define LT_REPORT_JSON_H

#include "base/writer.h"

void lt_put_report_json(lt_writer *out, const lt_report *report);
void lt_put_record_json(lt_writer *out, const lt_run_record *record);

#endif

/* Measures and prints text that may hold any bytes, in the columns of a terminal. */
#ifndef LT_REPORT_RENDER_COLUMNS_H
#define LT_REPORT_RENDER_COLUMNS_H

#include "base/writer.h"

/* Returns the text's width on a terminal. */
int lt_columns(const char *text);

/* Returns the end of the longest prefix that fits in `columns`. */
const char *lt_start_within(const char *text, int columns);

/* Returns the longest suffix that fits in `columns`. */
const char *lt_end_within(const char *text, int columns);

/* Puts the text up to `end`, with '?' for what is not UTF-8 and for what a terminal would act on. */
void lt_put_printable(lt_writer *out, const char *text, const char *end);

/* Puts printable text in exactly `columns`. A longer text keeps its end, since that is where layers' names differ. */
void lt_put_cell(lt_writer *out, const char *text, int columns);

#endif

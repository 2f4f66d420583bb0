/* A report as it is shown: a title and sections, each a list of rows. docs/reports.md defines its JSON. */
#ifndef LT_REPORT_LOOK_DOCUMENT_H
#define LT_REPORT_LOOK_DOCUMENT_H

#include "base/memory.h"
#include "report/look/writer.h"

#define LT_MAX_COLUMNS 12

typedef enum lt_show {
    LT_SHOW_FIGURES,
    LT_SHOW_SPLIT,
    LT_SHOW_BARS,
    LT_SHOW_CURVE,
    LT_SHOW_CAUSES,
    LT_SHOW_NOTES,
    LT_SHOW_TABLE,
    LT_SHOW_TIMELINE
} lt_show;

typedef enum lt_unit { LT_UNIT_TEXT, LT_UNIT_BYTES, LT_UNIT_COUNT, LT_UNIT_NANOSECONDS } lt_unit;

#define LT_NO_NUMBER (-1)

typedef struct lt_cell {
    const char *text; /* "" for a number, and for nothing */
    int64_t number;
} lt_cell;

typedef struct lt_section {
    lt_show show;
    const char *title, *note;
    const char *labels[LT_MAX_COLUMNS];
    lt_unit units[LT_MAX_COLUMNS];
    int column_count; /* of a table; every row has this many cells */
    int rank;         /* the column by which a table's rows matter */
    int64_t limit;    /* the rows that brief text shows */
    lt_cell **rows;
    int row_count;
} lt_section;

typedef struct lt_document {
    const char *title, *subtitle;
    lt_section *sections;
    int section_count;
} lt_document;

/* Within 100 columns. Unless it is `full`, tables are cut to their limits. */
void lt_put_text(lt_writer *out, const lt_document *document, bool full);

/* `json` is what `document` was read from. */
void lt_put_page(lt_writer *out, const lt_document *document, const char *json);

#endif

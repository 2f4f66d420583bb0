/* A document is a report reduced to what is shown: a title and sections, each a list of rows. Plans and Python's
 * `explain` both produce one, as the JSON that docs/reports.md defines, and so share the same renderers. */
#ifndef LT_REPORT_RENDER_DOCUMENT_H
#define LT_REPORT_RENDER_DOCUMENT_H

#include "base/error.h"
#include "base/memory.h"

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

typedef struct lt_table_cell {
    const char *text; /* "" in a cell that holds a number or is empty */
    int64_t number;
} lt_table_cell;

typedef struct lt_section {
    lt_show show;
    const char *title, *note;
    const char *labels[LT_MAX_COLUMNS];
    lt_unit units[LT_MAX_COLUMNS];
    int column_count; /* the cells in each row of a table */
    int rank;         /* the column whose largest values choose the rows of a table that is cut */
    int64_t limit;    /* the most rows that LT_FORMAT_TEXT shows */
    lt_table_cell **rows;
    int row_count;
} lt_section;

typedef struct lt_document {
    const char *title, *subtitle;
    lt_section *sections;
    int section_count;
} lt_document;

/* Parses `json`. The document lives in `zone`. */
lt_status lt_document_read(const char *json, lt_zone *zone, lt_document *document, lt_error *error);

#endif

#include "report/render/document.h"

#include <string.h>

#include "base/integers.h"
#include "formats/json_reader.h"

/* The cells in a row of any section but a table. */
#define LIST_COLUMNS 4

typedef struct reader {
    lt_json_reader json;
    lt_zone *zone;
    bool out_of_memory;
} reader;

static void refuse(reader *r, const char *expected) {
    r->json.expected = r->json.expected ? r->json.expected : expected;
}

/* Passes an allocation through. A failed one stops the parser, as a syntax error would. */
static void *allocated(reader *r, void *memory) {
    r->out_of_memory |= !memory;
    if (!memory)
        refuse(r, "");
    return memory;
}

static int read_choice(reader *r, const char *const *names, int count, const char *expected) {
    const char *name = lt_json_string(&r->json);
    for (int i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0)
            return i;
    refuse(r, expected);
    return 0;
}

static lt_table_cell read_cell(lt_json_reader *json) {
    if (lt_json_null(json) || json->expected)
        return (lt_table_cell){"", LT_NO_NUMBER};
    return *json->at == '"' ? (lt_table_cell){lt_json_string(json), LT_NO_NUMBER}
                            : (lt_table_cell){"", lt_json_count(json)};
}

static void read_labels(reader *r, lt_section *section) {
    lt_json_open(&r->json, '[');
    for (section->column_count = 0; lt_json_next_item(&r->json);)
        if (section->column_count < LT_MAX_COLUMNS && section->row_count == 0)
            section->labels[section->column_count++] = lt_json_string(&r->json);
        else
            refuse(r, "at most 12 columns, before the rows");
}

static void read_units(reader *r, lt_section *section) {
    static const char *const units[] = {"text", "bytes", "count", "nanoseconds"};
    lt_json_open(&r->json, '[');
    for (int i = 0; lt_json_next_item(&r->json); i++)
        if (i < LT_MAX_COLUMNS)
            section->units[i] = (lt_unit)read_choice(r, units, LT_COUNT(units), "a known unit");
        else
            refuse(r, "at most 12 units");
}

/* Missing cells are empty. */
static void read_row(reader *r, lt_table_cell *row, int width) {
    int count = 0;
    lt_json_open(&r->json, '[');
    while (lt_json_next_item(&r->json))
        if (count < width)
            row[count++] = read_cell(&r->json);
        else
            refuse(r, "no more cells than columns");
    while (count < width)
        row[count++] = (lt_table_cell){"", LT_NO_NUMBER};
}

static void read_rows(reader *r, lt_section *section) {
    int width = (int)lt_max(section->column_count, LIST_COLUMNS), capacity = section->row_count;
    lt_json_open(&r->json, '[');
    while (lt_json_next_item(&r->json)) {
        lt_table_cell *row = allocated(r, LT_NEW(r->zone, lt_table_cell, width));
        lt_table_cell **rows =
            allocated(r, lt_zone_grow(r->zone, section->rows, section->row_count, &capacity, sizeof(lt_table_cell *)));
        if (!row || !rows)
            return;
        read_row(r, row, width);
        section->rows = rows;
        rows[section->row_count++] = row;
    }
}

static void read_section(reader *r, lt_section *section) {
    static const char *const shows[] = {"figures", "split", "bars", "curve", "causes", "notes", "table", "timeline"};
    *section = (lt_section){.show = LT_SHOW_TABLE, .title = "", .note = "", .limit = INT64_MAX};
    lt_json_open(&r->json, '{');
    for (const char *key; (key = lt_json_next_key(&r->json));) {
        if (strcmp(key, "show") == 0)
            section->show = (lt_show)read_choice(r, shows, LT_COUNT(shows), "a known kind of section");
        else if (strcmp(key, "title") == 0)
            section->title = lt_json_string(&r->json);
        else if (strcmp(key, "note") == 0)
            section->note = lt_json_string(&r->json);
        else if (strcmp(key, "columns") == 0)
            read_labels(r, section);
        else if (strcmp(key, "units") == 0)
            read_units(r, section);
        else if (strcmp(key, "rank") == 0)
            section->rank = (int)lt_min(lt_json_count(&r->json), LT_MAX_COLUMNS);
        else if (strcmp(key, "limit") == 0)
            section->limit = lt_json_count(&r->json);
        else if (strcmp(key, "rows") == 0 && section->show != LT_SHOW_TIMELINE) /* only the page draws a timeline */
            read_rows(r, section);
        else
            lt_json_skip(&r->json);
    }
    if (section->show == LT_SHOW_TABLE && section->rank >= section->column_count)
        refuse(r, "a table with columns, and a rank among them");
}

static void read_sections(reader *r, lt_document *document) {
    lt_json_open(&r->json, '[');
    for (int capacity = document->section_count; lt_json_next_item(&r->json);) {
        lt_section *sections = allocated(
            r, lt_zone_grow(r->zone, document->sections, document->section_count, &capacity, sizeof *sections));
        if (!sections)
            return;
        document->sections = sections;
        read_section(r, &sections[document->section_count++]);
    }
}

static lt_status read_document(reader *r, const char *text, lt_document *document, lt_error *error) {
    size_t length = strlen(text);
    char *start = r->json.at = lt_zone_string(r->zone, text, length);
    if (!start)
        return lt_out_of_memory(error);
    *document = (lt_document){.title = "", .subtitle = ""};
    lt_json_open(&r->json, '{');
    for (const char *key; (key = lt_json_next_key(&r->json));) {
        if (strcmp(key, "title") == 0)
            document->title = lt_json_string(&r->json);
        else if (strcmp(key, "subtitle") == 0)
            document->subtitle = lt_json_string(&r->json);
        else if (strcmp(key, "sections") == 0)
            read_sections(r, document);
        else
            lt_json_skip(&r->json);
    }
    lt_json_finish(&r->json, start + length);
    if (r->out_of_memory)
        return lt_out_of_memory(error);
    if (r->json.expected)
        return lt_fail(error, LT_ERROR_DATA, "the document should have %s at byte %td", r->json.expected,
                       r->json.at - start);
    return LT_OK;
}

lt_status lt_document_read(const char *json, lt_zone *zone, lt_document *document, lt_error *error) {
    return read_document(&(reader){.zone = zone}, json, document, error);
}

#include "report/render/terminal.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/integers.h"
#include "report/render/columns.h"

#define WIDTH 100
#define GAP 2 /* between columns, and before a section's rows */
#define LABEL_WIDTH 40
#define VALUE_WIDTH 20
#define LEAST_TEXT_WIDTH 8
#define BAR_WIDTH 20

/* ---- Pieces ---- */

/* Puts text with word wrap, and ends the line. The first line continues from `column`, and the others are indented
 * as far. */
static void put_wrapped(lt_writer *out, const char *text, int column) {
    while (true) {
        const char *end = lt_start_within(text, WIDTH - column), *space = end;
        while (*end && space > text && *space != ' ')
            space--;
        end = space > text ? space : end;
        while (end > text && end[-1] == ' ')
            end--;
        lt_put_printable(out, text, end);
        lt_put_text(out, "\n");
        text = end + strspn(end, " ");
        if (!*text)
            return;
        lt_put_repeated(out, ' ', column);
    }
}

static void put_paragraph(lt_writer *out, const char *lead, const char *text) {
    if (!*text)
        return;
    lt_put_text(out, lead);
    put_wrapped(out, text, (int)strlen(lead));
}

static const char *cell_text(lt_table_cell cell, lt_unit unit, char *buffer) {
    if (cell.number == LT_NO_NUMBER)
        return cell.text;
    if (unit == LT_UNIT_BYTES)
        return lt_format_bytes(cell.number, buffer);
    if (unit == LT_UNIT_NANOSECONDS)
        return lt_format_seconds((double)cell.number / 1e9, buffer);
    (void)snprintf(buffer, LT_QUANTITY_SIZE, "%" PRId64, cell.number);
    return buffer;
}

static void put_aligned(lt_writer *out, const char *text, int width, bool right) {
    int spaces = right ? (int)lt_max(width - lt_columns(text), 0) : 0;
    lt_put_repeated(out, ' ', spaces);
    lt_put_cell(out, text, width - spaces);
}

/* ---- Lists: a label, a value, perhaps a bar, and a note ---- */

typedef struct list {
    lt_unit label_unit, value_unit;
    int label_width, value_width;
    double total, largest;
} list;

static list measure_list(const lt_section *section) {
    bool curve = section->show == LT_SHOW_CURVE;
    list l = {.label_unit = LT_UNIT_BYTES, .value_unit = curve ? LT_UNIT_NANOSECONDS : LT_UNIT_BYTES};
    char buffer[LT_QUANTITY_SIZE];
    for (int i = 0; i < section->row_count; i++) {
        const lt_table_cell *row = section->rows[i];
        l.label_width = (int)lt_clamp(lt_columns(cell_text(row[0], l.label_unit, buffer)), l.label_width, LABEL_WIDTH);
        l.value_width = (int)lt_clamp(lt_columns(cell_text(row[1], l.value_unit, buffer)), l.value_width, VALUE_WIDTH);
        l.total += (double)lt_max(row[1].number, 0);
        l.largest = (double)row[1].number > l.largest ? (double)row[1].number : l.largest;
    }
    return l;
}

/* Puts a row's bar, after its percentage in a split. Returns the width that a full bar would have taken. */
static int put_bar(lt_writer *out, const lt_section *section, const list *l, int64_t value, bool padded) {
    int share = 0, length = value > 0 ? (int)lt_max(lround(BAR_WIDTH * (double)value / l->largest), 1) : 0;
    if (section->show == LT_SHOW_SPLIT) {
        lt_put_format(out, " %4d%%", value > 0 ? (int)lround(100 * (double)value / l->total) : 0);
        share = 6;
    }
    lt_put_repeated(out, ' ', length > 0 || padded ? GAP : 0);
    lt_put_repeated(out, '#', length);
    lt_put_repeated(out, ' ', padded ? BAR_WIDTH - length : 0);
    return share + GAP + BAR_WIDTH;
}

static void put_list_note(lt_writer *out, const char *note, int column) {
    if (*note && column > WIDTH - 30 && lt_columns(note) > WIDTH - column - GAP) {
        lt_put_text(out, "\n");
        put_paragraph(out, "    ", note);
        return;
    }
    lt_put_repeated(out, ' ', *note ? GAP : 0);
    put_wrapped(out, note, column + GAP);
}

static void put_list(lt_writer *out, const lt_section *section) {
    list l = measure_list(section);
    char buffer[LT_QUANTITY_SIZE];
    for (int i = 0; i < section->row_count; i++) {
        const lt_table_cell *row = section->rows[i];
        if (section->show == LT_SHOW_SPLIT && row[1].number == 0)
            continue;
        lt_put_repeated(out, ' ', GAP);
        put_aligned(out, cell_text(row[0], l.label_unit, buffer), l.label_width, row[0].number != LT_NO_NUMBER);
        lt_put_repeated(out, ' ', GAP);
        put_aligned(out, cell_text(row[1], l.value_unit, buffer), l.value_width, true);
        int column = 2 * GAP + l.label_width + l.value_width;
        if (section->show != LT_SHOW_FIGURES)
            column += put_bar(out, section, &l, row[1].number, *row[2].text);
        put_list_note(out, row[2].text, column);
    }
}

static void put_causes(lt_writer *out, const lt_section *section) {
    char buffer[LT_QUANTITY_SIZE];
    for (int i = 0; i < section->row_count; i++) {
        const lt_table_cell *row = section->rows[i];
        put_aligned(out, cell_text(row[1], LT_UNIT_BYTES, buffer), 10, true);
        lt_put_repeated(out, ' ', GAP);
        put_wrapped(out, row[0].text, 10 + GAP);
        put_paragraph(out, "              ", row[2].text);
        put_paragraph(out, "              Fix: ", row[3].text);
    }
}

/* ---- Tables ---- */

/* The rows that are shown: those that rank above `least`, and the first `ties` of those that equal it. */
typedef struct selection {
    int64_t least, ties;
} selection;

static int64_t count_above(const lt_section *table, int64_t value) {
    int64_t count = 0;
    for (int i = 0; i < table->row_count; i++)
        count += table->rows[i][table->rank].number > value;
    return count;
}

/* Finds the `limit` largest rows by bisecting on their value, which needs no memory for sorting. */
static selection select_rows(const lt_section *table, int64_t limit) {
    int64_t low = LT_NO_NUMBER, high = INT64_MAX - 1;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (count_above(table, middle) > limit)
            low = middle + 1;
        else
            high = middle;
    }
    if (low <= 0 && limit < table->row_count && count_above(table, 0) > 0)
        return (selection){0, 0}; /* rows whose value is zero would only fill the space */
    return (selection){low, limit - count_above(table, low)};
}

/* Whether this row is shown. Ask for the rows in order, since each tie that is shown uses one up. */
static bool takes(selection *rows, const lt_section *table, int row) {
    int64_t value = table->rows[row][table->rank].number;
    return value > rows->least || (value == rows->least && rows->ties-- > 0);
}

static const char *table_text(const lt_section *table, int row, int column, char *buffer) {
    if (row < 0)
        return table->labels[column];
    lt_table_cell cell = table->rows[row][column];
    return cell.number == 0 && table->units[column] != LT_UNIT_COUNT ? "-"
                                                                     : cell_text(cell, table->units[column], buffer);
}

/* Ranks the columns of a table that is too wide: the one with the highest pressure loses a character. Text is cut
 * before figures are, and the column of names is left twice as wide as other text. */
static int pressure(const lt_section *table, const int *widths, int column) {
    int first = table->units[0] == LT_UNIT_TEXT ? 0 : 1;
    if (table->units[column] != LT_UNIT_TEXT || widths[column] <= LEAST_TEXT_WIDTH)
        return widths[column];
    return WIDTH + (column == first ? widths[column] : 2 * widths[column]);
}

/* A column with nothing in it gets no width. */
static void measure_table(const lt_section *table, selection rows, int *widths) {
    char buffer[LT_QUANTITY_SIZE];
    for (int row = 0; row < table->row_count; row++)
        for (int i = takes(&rows, table, row) ? 0 : table->column_count; i < table->column_count; i++)
            if (table->rows[row][i].number > 0 || *table->rows[row][i].text)
                widths[i] = (int)lt_clamp(lt_columns(table_text(table, row, i, buffer)), widths[i], WIDTH);
    int total = 0;
    for (int i = 0; i < table->column_count; i++) {
        widths[i] = widths[i] ? (int)lt_clamp(lt_columns(table->labels[i]), widths[i], WIDTH) : 0;
        total += widths[i] ? GAP + widths[i] : 0;
    }
    for (; total > WIDTH; total--) {
        int widest = 0;
        for (int i = 0; i < table->column_count; i++)
            widest = pressure(table, widths, i) > pressure(table, widths, widest) ? i : widest;
        widths[widest]--;
    }
}

/* Row -1 is the heading. */
static void put_row(lt_writer *out, const lt_section *table, int row, const int *widths) {
    char buffer[LT_QUANTITY_SIZE];
    int spaces = 0; /* put only once text follows, so that no line ends in spaces */
    for (int i = 0; i < table->column_count; i++) {
        const char *text = widths[i] ? table_text(table, row, i, buffer) : "";
        int used = (int)lt_min(lt_columns(text), widths[i]), free = widths[i] - used;
        bool right = table->units[i] != LT_UNIT_TEXT;
        spaces += (widths[i] ? GAP : 0) + (right ? free : 0);
        if (*text) {
            lt_put_repeated(out, ' ', spaces);
            lt_put_cell(out, text, used);
            spaces = 0;
        }
        spaces += right ? 0 : free;
    }
    lt_put_text(out, "\n");
}

static void put_table(lt_writer *out, const lt_section *table, int64_t limit) {
    selection rows = select_rows(table, limit);
    int widths[LT_MAX_COLUMNS] = {0};
    measure_table(table, rows, widths);
    put_row(out, table, -1, widths);
    int shown = 0;
    for (int row = 0; row < table->row_count; row++)
        if (takes(&rows, table, row)) {
            put_row(out, table, row, widths);
            shown++;
        }
    if (shown == table->row_count)
        return;
    char omitted[256];
    const char *label = table->labels[table->rank];
    (void)snprintf(omitted, sizeof omitted,
                   "The %d of %d that are largest in '%.*s'. The page and the full text have all.", shown,
                   table->row_count, (int)(lt_start_within(label, 30) - label), label);
    put_paragraph(out, "  ", omitted);
}

/* ---- The whole ---- */

static void put_section(lt_writer *out, const lt_section *section, int64_t limit) {
    lt_put_text(out, "\n");
    put_paragraph(out, "", section->title);
    if (section->show == LT_SHOW_TABLE)
        put_table(out, section, limit);
    else if (section->show == LT_SHOW_CAUSES)
        put_causes(out, section);
    else if (section->show != LT_SHOW_NOTES)
        put_list(out, section);
    for (int i = 0; section->show == LT_SHOW_NOTES && i < section->row_count; i++)
        put_paragraph(out, "  - ", section->rows[i][0].text);
    put_paragraph(out, "  ", section->note);
}

void lt_render_text(lt_writer *out, const lt_document *document, bool full) {
    put_paragraph(out, "", document->title);
    put_paragraph(out, "", document->subtitle);
    for (int i = 0; i < document->section_count; i++) {
        const lt_section *section = &document->sections[i];
        int64_t limit = full ? section->row_count : lt_min(section->limit, section->row_count);
        if (limit > 0 && section->show != LT_SHOW_TIMELINE)
            put_section(out, section, limit);
    }
}

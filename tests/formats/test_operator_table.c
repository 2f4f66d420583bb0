/* The table of operators is consistent, and docs/operators.md lists exactly its entries.
 * `test_operator_table --write` updates that list, and leaves the rest of the page as it is. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/onnx/lowering/control.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/operators/table.h"
#include "support/testing.h"

enum { MAX_OPERATORS = 512, MAX_PAGE_BYTES = 1 << 16 };

#define PAGE_PATH SOURCE_ROOT "/docs/operators.md"
#define TABLE_START "<!-- operators -->"
#define TABLE_END "<!-- /operators -->"

static int by_name(const void *a, const void *b) {
    return strcmp(((const lt_operator *)a)->name, ((const lt_operator *)b)->name);
}

static int sorted_operators(lt_operator *operators) {
    int count = 0;
    for (int i = 0; lt_operator_at(i) && count < MAX_OPERATORS; i++)
        operators[count++] = *lt_operator_at(i);
    for (int i = 0; lt_control_operator_at(i) && count < MAX_OPERATORS; i++)
        operators[count++] = *lt_control_operator_at(i);
    qsort(operators, (size_t)count, sizeof *operators, by_name);
    return count;
}

static void print_table(FILE *file) {
    static lt_operator operators[MAX_OPERATORS];
    int count = sorted_operators(operators);
    (void)fputs("| Operator | Opsets | Notes |\n|---|---|---|\n", file);
    for (const lt_operator *entry = operators; entry < operators + count; entry++) {
        (void)fprintf(file, "| `%s` | %d", entry->name, (int)lt_max(entry->first_opset, 1));
        if (entry->last_opset == LT_ANY_COUNT)
            (void)fputs(" on", file);
        else
            (void)fprintf(file, " to %d", entry->last_opset);
        (void)fprintf(file, " |%s%s |\n", entry->note ? " " : "", entry->note ? entry->note : "");
    }
}

static void read_and_close(FILE *file, char *text) {
    assert_non_null(file);
    assert_int_equal(fseek(file, 0, SEEK_SET), 0);
    text[fread(text, 1, MAX_PAGE_BYTES - 1, file)] = '\0';
    (void)fclose(file);
}

/* Prints `page` with the current table between its markers. */
static void print_page(FILE *file, const char *page) {
    const char *start = strstr(page, TABLE_START), *end = strstr(page, TABLE_END);
    assert_true(start && end > start);
    (void)fprintf(file, "%.*s" TABLE_START "\n\n", (int)(start - page), page);
    print_table(file);
    (void)fprintf(file, "\n%s", end);
}

static void read_stored_and_current(char *stored, char *current) {
    read_and_close(fopen(PAGE_PATH, "rb"), stored);
    FILE *file = tmpfile();
    assert_non_null(file);
    print_page(file, stored);
    read_and_close(file, current);
}

static void page_is_current(void **state) {
    (void)state;
    static char stored[MAX_PAGE_BYTES], current[MAX_PAGE_BYTES];
    read_stored_and_current(stored, current);
    if (strcmp(current, stored) != 0)
        fail_msg("docs/operators.md is stale: run test_operator_table --write");
}

static bool write_page(void) {
    static char stored[MAX_PAGE_BYTES], current[MAX_PAGE_BYTES];
    read_stored_and_current(stored, current);
    FILE *file = fopen(PAGE_PATH, "wb");
    if (!file)
        return false;
    bool written = fputs(current, file) >= 0;
    return fclose(file) == 0 && written;
}

static void every_entry_is_found_in_its_opsets_alone(void **state) {
    (void)state;
    for (int i = 0; lt_operator_at(i); i++) {
        const lt_operator *entry = lt_operator_at(i);
        assert_in_range(entry->min_inputs, 0, entry->max_inputs);
        assert_ptr_equal(lt_operator_find(entry->name, entry->first_opset), entry);
        assert_ptr_equal(lt_operator_find(entry->name, entry->last_opset), entry);
        assert_ptr_not_equal(lt_operator_find(entry->name, entry->first_opset - 1), entry);
    }
    assert_null(lt_operator_find("Upsample", 11));
    assert_null(lt_operator_find("conv", 18));
    assert_null(lt_operator_at(-1));
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--write") == 0)
        return write_page() ? EXIT_SUCCESS : EXIT_FAILURE;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(page_is_current),
        cmocka_unit_test(every_entry_is_found_in_its_opsets_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

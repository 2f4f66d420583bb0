/* The table of operators is consistent, and docs/operators.md is what it generates.
 * `test_operator_table --print > docs/operators.md` writes the page anew. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/onnx/model.h"
#include "support/testing.h"

enum { MAX_OPERATORS = 512, MAX_PAGE_BYTES = 1 << 16 };

static const char *const introduction =
    "# Operators\n"
    "\n"
    "lowtide runs these operators of ONNX's default domain, those of `com.microsoft` that ONNX Runtime's\n"
    "quantiser writes, and local functions made of them. A model that needs others is refused with a list of all that\n"
    "are missing. Where runtimes disagree, lowtide follows the specification.\n"
    "\n"
    "## Types and limits\n"
    "\n"
    "- Tensors have up to 8 axes and 2^44 elements, and may be empty.\n"
    "- The types are float32, float64, float16, bfloat16, bool, and integers of 8 to 64 bits. Strings, sequences,\n"
    "  optionals and narrower types are refused. [precision.md](precision.md) says how quantised models run.\n"
    "- Half precision is computed in float32, and rounded where a tensor is kept.\n"
    "- Convolutions, matrix products, sliding pools, filtered resizes, Fourier transforms and the detection\n"
    "  operators compute float64 in float32. Matrix products of integers are exact.\n"
    "- An input that sets sizes or options, such as `Reshape`'s shape, has up to 65,536 elements.\n"
    "\n"
    "## Where the specification is unclear\n"
    "\n"
    "| Case | What lowtide does |\n"
    "|---|---|\n"
    "| `Resize` with `align_corners` and scales | Aligns the corners of the output at its whole size, as the"
    " specification's formula says. The `onnx` package's reference uses the fractional size. |\n"
    "| `Resize` by a scale that float32 cannot hold | Takes a simple fraction that rounds to it, so 10 by 0.7 is 7. |\n"
    "| `Pad` with negative pads and a border mode | Crops first, then pads with what is left. |\n"
    "| `ConvTranspose` with an `output_shape` above the full size | Grows at the end, as with `output_padding`. |\n"
    "| A pool whose input has no samples axis | Slides along the last axes. |\n"
    "| `Reshape` of an empty tensor to a shape with 0 and -1 | Infers the size from the other axes: `[0, 4]` to"
    " `[0, -1]` is `[0, 4]`. |\n"
    "\n"
    "## The table\n"
    "\n"
    "`build/tests/test_operator_table --print > docs/operators.md` generates this page.\n"
    "\n"
    "| Operator | Opsets | Notes |\n"
    "|---|---|---|\n";

static int by_name(const void *a, const void *b) {
    return strcmp(((const lt_operator *)a)->name, ((const lt_operator *)b)->name);
}

static int sorted_operators(lt_operator *operators) {
    int count = 0;
    for (int i = 0; lt_operator_at(i) && count < MAX_OPERATORS; i++)
        operators[count++] = *lt_operator_at(i);
    for (int i = 0; lt_driver_operator_at(i) && count < MAX_OPERATORS; i++)
        operators[count++] = *lt_driver_operator_at(i);
    qsort(operators, (size_t)count, sizeof *operators, by_name);
    return count;
}

static void print_page(FILE *file) {
    static lt_operator operators[MAX_OPERATORS];
    int count = sorted_operators(operators);
    (void)fputs(introduction, file);
    for (const lt_operator *entry = operators; entry < operators + count; entry++) {
        (void)fprintf(file, "| `%s` | %d", entry->name, entry->first_opset);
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

static void page_is_current(void **state) {
    (void)state;
    static char generated[MAX_PAGE_BYTES], stored[MAX_PAGE_BYTES];
    FILE *file = tmpfile();
    assert_non_null(file);
    print_page(file);
    read_and_close(file, generated);
    read_and_close(fopen(SOURCE_ROOT "/docs/operators.md", "rb"), stored);
    if (strcmp(generated, stored) != 0)
        fail_msg("the page is stale: run test_operator_table --print > docs/operators.md");
}

static void every_entry_is_found_in_its_opsets_alone(void **state) {
    (void)state;
    for (int i = 0; lt_operator_at(i); i++) {
        const lt_operator *entry = lt_operator_at(i);
        assert_in_range(entry->min_inputs, 1, entry->max_inputs);
        assert_ptr_equal(lt_operator_find(entry->name, entry->first_opset), entry);
        assert_ptr_equal(lt_operator_find(entry->name, entry->last_opset), entry);
        assert_ptr_not_equal(lt_operator_find(entry->name, entry->first_opset - 1), entry);
    }
    assert_null(lt_operator_find("Upsample", 11));
    assert_null(lt_operator_find("conv", 18));
    assert_null(lt_operator_at(-1));
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--print") == 0) {
        print_page(stdout);
        return 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(page_is_current),
        cmocka_unit_test(every_entry_is_found_in_its_opsets_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

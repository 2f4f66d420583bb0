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
    "are missing. Where runtimes disagree, lowtide follows the specification, up to opset 29.\n"
    "\n"
    "## Attributes and opsets\n"
    "\n"
    "- A node is refused if it has an attribute, an attribute's value or an input that lowtide does not understand,\n"
    "  whatever the opset. Attributes whose names begin with two underscores are left to other tools.\n"
    "- Two additions of opset 29 are refused: a `Gemm` whose `A` is no matrix, and the scatters' reduction `mean`.\n"
    "- Where a model imports the default domain several times, the highest version counts.\n"
    "\n"
    "## Training mode and random numbers\n"
    "\n"
    "| Node | Runs as saved | With `--eval` |\n"
    "|---|---|---|\n"
    "| `BatchNormalization` in training mode | uses the batch's statistics | uses the running statistics, unless it"
    " keeps none or the model reads its other outputs |\n"
    "| `Dropout` in training mode | draws a mask | drops nothing |\n"
    "| `RandomUniformLike` | draws numbers | is refused |\n"
    "\n"
    "Each run of a session draws new numbers. `--seed` fixes that sequence, whatever the budget and the threads; a\n"
    "node's own `seed` has no effect.\n"
    "\n"
    "## Types and limits\n"
    "\n"
    "- Tensors have up to 8 axes and 2^44 elements, and may be empty.\n"
    "- The types are float32, float64, float16, bfloat16, bool, and integers of 8 to 64 bits. Strings, sequences,\n"
    "  optionals and narrower types are refused. [precision.md](precision.md) says how quantised models run.\n"
    "- Half precision is computed in float32, and rounded where a tensor is kept.\n"
    "- Float64 is computed in float64, by plain and slower loops. `NonMaxSuppression` and the quantised operators,\n"
    "  which ONNX does not define for it, refuse it. Matrix products of integers are exact.\n"
    "- `stash_type` and `softmax_precision` can raise the type that a node computes in, but never lower it.\n"
    "- An input that sets sizes or options, such as `Reshape`'s shape, has up to 65,536 elements.\n"
    "\n"
    "## Where the specification is unclear\n"
    "\n"
    "| Case | What lowtide does |\n"
    "|---|---|\n"
    "| `Resize` with `align_corners` and scales | Aligns the corners of the output at its whole size, as the"
    " specification's formula says. The reference in `onnx` 1.21 uses the fractional size. |\n"
    "| `Resize` by a scale that float32 cannot hold | Sizes are products in float32, as in ONNX Runtime, so 10 by 0.7"
    " is 7. Positions take a simple fraction that rounds to the scale, so that ties fall exactly. |\n"
    "| Nearest `Resize` in opset 10 | Rounds positions up along an axis that shrinks, as ONNX Runtime does. |\n"
    "| `MaxPool`'s index | Is that of the first of equal maxima, or of the last NaN, as in PyTorch. |\n"
    "| `MaxUnpool`'s indices | Count in the input of the `MaxPool` that made them. Any others count in the shape that"
    " the kernel and strides give, as in the node tests of `onnx` 1.21; those of 1.24 count them in `output_shape`. The"
    " result is cropped or padded at its ends to the output's shape. |\n"
    "| A `Loop` without iterations | Stacks to an empty tensor of the type and shape that its body declares, with 0 for"
    " an open size. Without a declared type it is refused. |\n"
    "| `Attention` | Follows the corrected specification: `softcap` comes before the masks, causal queries are the last"
    " of the keys that `nonpad_kv_seqlen` counts, and a query that sees no key gives zeros. Without `softcap` and"
    " before opset 25, `qk_matmul_output_mode` 1 includes the mask, as it first did. |\n"
    "| Linear or cubic `Resize` of integers | Rounds to the nearest, as the reference does. ONNX Runtime truncates. |\n"
    "| A pool with `auto_pad` | Takes the specification's sizes, which heed dilations and not `ceil_mode`. |\n"
    "| `Pad` with negative pads and a border mode | Crops first, then pads with what is left. |\n"
    "| `ConvTranspose` with an `output_shape` above the full size | Grows at the end, as with `output_padding`. |\n"
    "| A pool whose input has no samples axis | Slides along the last axes. |\n"
    "| `Reshape` of an empty tensor to a shape with 0 and -1 | Infers the size from the other axes: `[0, 4]` to"
    " `[0, -1]` is `[0, 4]`. |\n"
    "\n"
    "## How they are checked\n"
    "\n"
    "`tests/cli/test_onnx_nodes.py` runs the `onnx` package's node tests at their own tolerance.\n"
    "`test_operator_judges.py` beside it compares random nodes of every opset from 7 to 24 with ONNX Runtime, and "
    "with\n"
    "the package's reference where that disagrees; `LOWTIDE_JUDGED_NODES` sets how many for each operator.\n"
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

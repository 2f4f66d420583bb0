/* Sizes and times as text. */
#include "base/integers.h"
#include "lowtide.h"
#include "support/testing.h"

static void quantities_have_three_digits(void **state) {
    (void)state;
    char quantity[LT_QUANTITY_SIZE];
    assert_string_equal(lt_format_bytes(1023, quantity), "1023 B");
    assert_string_equal(lt_format_bytes(1075, quantity), "1.05 KiB");
    assert_string_equal(lt_format_bytes(10 * 1024 - 1, quantity), "10.0 KiB");
    assert_string_equal(lt_format_bytes(INT64_MAX, quantity), "8.00 EiB");
    assert_string_equal(lt_format_seconds(0.1234, quantity), "123 ms");
}

static void budgets_take_binary_and_decimal_units(void **state) {
    (void)state;
    static const struct {
        const char *text;
        int64_t bytes;
    } cases[] = {{"64M", 64 * LT_MIB},
                 {"64mib", 64 * LT_MIB},
                 {"1.5G", 1536 * LT_MIB},
                 {".5g", 512 * LT_MIB},
                 {"500 MB", 500000000},
                 {"2.k", 2048},
                 {"0.3KB", 300},
                 {"99B", 99},
                 {"2TB", 2000000000000},
                 {"0", 1},
                 {"MIN", LT_BUDGET_SMALLEST}};
    for (int i = 0; i < LT_COUNT(cases); i++) {
        int64_t bytes = 0;
        assert_int_equal(lt_parse_budget(cases[i].text, &bytes, NULL), LT_OK);
        assert_int_equal(bytes, cases[i].bytes);
    }
}

static void other_text_is_no_budget(void **state) {
    (void)state;
    static const char *const texts[] = {NULL,   "",      "M",     ".",    "-1",   "1e9", "64X",  "64Mi",
                                        "64M ", "64  M", "1.2.3", "1,5G", "0x10", "nan", "mint", "9999999T"};
    for (int i = 0; i < LT_COUNT(texts); i++)
        assert_int_equal(lt_parse_budget(texts[i], &(int64_t){0}, NULL), LT_ERROR_USAGE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantities_have_three_digits),
        cmocka_unit_test(budgets_take_binary_and_decimal_units),
        cmocka_unit_test(other_text_is_no_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "base/integers.h"
#include "base/path.h"
#include "base/windows/wide.h"
#include "support/scratch_folder.h"

static void paths_take_the_form_without_a_limit(void **state) {
    (void)state;
    const struct {
        const char *path;
        const wchar_t *wide;
    } cases[] = {{"C:/a/../é/🌊", L"\\\\?\\C:\\é\\🌊"},
                 {"//server/share/a", L"\\\\?\\UNC\\server\\share\\a"},
                 {"\\\\?\\C:\\a", L"\\\\?\\C:\\a"},
                 {"NUL", L"\\\\.\\NUL"}};
    lt_wide_path wide;
    for (int i = 0; i < LT_COUNT(cases); i++) {
        assert_true(lt_widen_path(cases[i].path, &wide));
        assert_int_equal(wcscmp(wide.text, cases[i].wide), 0);
    }
    assert_false(lt_widen_path("not UTF-8: \xff", &wide));
    assert_false(lt_widen_path("", &wide));
}

static void either_separator_and_either_case_will_do(void **state) {
    scratch_folder *f = *state;
    assert_string_equal(lt_path_name("a/b\\c"), "c");
    assert_string_equal(lt_path_name("C:c"), "c");
    assert_true(lt_paths_equal("out/Ж.npy", "OUT\\ж.npy"));
    assert_false(lt_paths_equal("out/a.npy", "out/b.npy"));
    put_file(f, "One\\two\\ж", "text");
    assert_file_holds(f, "one/TWO/Ж", "text");
}

static void no_name_becomes_a_device_a_stream_or_a_pattern(void **state) {
    (void)state;
    const char *cases[][2] = {
        {"aux", "_ux"},     {"Con .1", "_on .1"}, {"lpt1", "_pt1"},        {"COM²", "_OM²"}, {"auxiliary", "auxiliary"},
        {"com10", "com10"}, {"out:0", "out_0"},   {"<a*?|\">", "_a_____"}, {"é\\", "é_"},    {"cut \xc3", "cut _"}};
    for (int i = 0; i < LT_COUNT(cases); i++) {
        char name[16];
        snprintf(name, sizeof name, "%s", cases[i][0]);
        lt_sanitise_file_name(name);
        assert_string_equal(name, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_take_the_form_without_a_limit),
        folder_test(either_separator_and_either_case_will_do),
        cmocka_unit_test(no_name_becomes_a_device_a_stream_or_a_pattern),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

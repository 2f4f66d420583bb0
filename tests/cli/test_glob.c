#include "../../cli/glob.c" /* NOLINT(bugprone-suspicious-include): the command is no library */

#include "base/integers.h"
#include "support/testing.h"

static void patterns_match_as_in_the_shell(void **state) {
    (void)state;
    const char *cases[][3] = {/* a pattern, a text that matches, and one that does not */
                              {"", "", "a"},
                              {"a*", "a", "ba"},
                              {"*.bias", "/a.bias.bias", "a.bias."},
                              {"a*b**c", "abxbc", "abcb"},
                              {"w?", "w1", "w"},
                              {"l[0-24]", "l4", "l3"},
                              {"[!a-c]x", "dx", "bx"},
                              {"[]a-]", "-", "b"},
                              {"[\\]]", "]", "\\"},
                              {"a[0", "a[0", "a0"},
                              {"a\\*", "a*", "ab"}};
    for (int i = 0; i < LT_COUNT(cases); i++)
        if (!glob_matches(cases[i][0], cases[i][1]) || glob_matches(cases[i][0], cases[i][2]))
            fail_msg("'%s' is misread", cases[i][0]);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(patterns_match_as_in_the_shell)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The buffered writer, and the JSON writer on top of it. tests/formats covers writing to files. */
#include <locale.h>
#include <math.h>
#include <string.h>

#include "base/utf8.h"
#include "formats/json_writer.h"
#include "support/testing.h"

typedef struct received {
    char text[1024];
    int calls, failing_call;
} received;

static int receive(void *user, const char *piece, size_t length) {
    received *all = user;
    assert_in_range(length, 1, LT_MIN_BUFFER_BYTES);
    strncat(all->text, piece, length);
    return ++all->calls == all->failing_call;
}

#define WRITER(all, error) lt_callback_writer(receive, all, "it failed", LT_STACK_BUFFER(LT_MIN_BUFFER_BYTES), error)

static void put_203_bytes(lt_writer *out) {
    lt_put_text(out, "a");
    lt_put_repeated(out, '-', 100);
    lt_put_format(out, "%102d", 7);
}

static void bytes_arrive_in_order_and_are_counted(void **state) {
    (void)state;
    received all = {0};
    lt_writer out = WRITER(&all, NULL), counter = {0};
    put_203_bytes(&out);
    put_203_bytes(&counter);
    assert_int_equal(lt_writer_flush(&out), LT_OK);
    assert_int_equal(lt_writer_flush(&counter), LT_OK);
    assert_true(out.bytes == 203 && counter.bytes == 203 && strlen(all.text) == 203 && all.calls == 4);
    assert_true(all.text[0] == 'a' && all.text[100] == '-' && all.text[101] == ' ' && all.text[202] == '7');
}

static void nothing_is_sent_after_a_failure(void **state) {
    (void)state;
    received all = {.failing_call = 2};
    lt_error error;
    lt_writer out = WRITER(&all, &error);
    put_203_bytes(&out);
    assert_int_equal(lt_writer_flush(&out), LT_ERROR_SYSTEM);
    assert_string_equal(error.message, "it failed");
    assert_int_equal(all.calls, 2);
}

static void assert_sample_is(bool spaced, const char *expected) {
    received all = {0};
    lt_writer out = WRITER(&all, NULL);
    lt_json_writer json = {.out = &out, .spaced = spaced};
    lt_json_begin(&json, NULL, '{');
    lt_json_put_integers(&json, "none", NULL, 0);
    lt_json_put_integers(&json, "two", (int64_t[]){-1, INT64_MAX}, 2);
    lt_json_break_line(&json, 2);
    lt_json_put_bool(&json, "b", true);
    lt_json_put_string(&json, "s", NULL);
    lt_json_end(&json, '}');
    lt_json_end_line(&json);
    lt_json_put_hex(&json, NULL, "\x01\xfe", 2);
    assert_int_equal(lt_writer_flush(&out), LT_OK);
    assert_string_equal(all.text, expected);
}

static void json_has_commas_only_between_values(void **state) {
    (void)state;
    assert_sample_is(false, "{\"none\":[],\"two\":[-1,9223372036854775807],\n  \"b\":true,\"s\":null}\n\"01fe\"");
    assert_sample_is(true, "{\"none\": [], \"two\": [-1, 9223372036854775807],\n  \"b\": true, \"s\": null}\n\"01fe\"");
}

static void json_escapes_keys_and_strings(void **state) {
    (void)state;
    received all = {0};
    lt_writer out = WRITER(&all, NULL);
    lt_json_put_string(&(lt_json_writer){.out = &out}, "\"\\", "\n\x7f\xc3\xa9\xff");
    assert_int_equal(lt_writer_flush(&out), LT_OK);
    assert_string_equal(all.text, "\"\\\"\\\\\":\"\\u000a\\u007f\xc3\xa9\\ufffd\"");
}

/* Where the German locale is installed, printf's decimal mark is a comma here. */
static void json_numbers_are_valid_in_any_locale(void **state) {
    (void)state;
    received all = {0};
    lt_writer out = WRITER(&all, NULL);
    lt_json_writer json = {.out = &out};
    (void)setlocale(LC_NUMERIC, "de_DE.UTF-8");
    static const double values[] = {-1.5, 2, 1.25e-7, 1e20, NAN, INFINITY};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        lt_json_put_real(&json, NULL, "%.6g", values[i]);
    (void)setlocale(LC_NUMERIC, "C");
    assert_int_equal(lt_writer_flush(&out), LT_OK);
    assert_string_equal(all.text, "-1.5,2,1.25e-07,1e+20,null,null");
}

static void a_real_replacement_character_is_valid_utf8(void **state) {
    (void)state;
    assert_true(lt_is_utf8("a\xef\xbf\xbd\xf0\x9f\x8c\x8a"));
    assert_false(lt_is_utf8("\xef\xbf"));     /* cut short */
    assert_false(lt_is_utf8("\xc0\x80"));     /* overlong */
    assert_false(lt_is_utf8("\xed\xa0\x80")); /* a surrogate */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_arrive_in_order_and_are_counted),
        cmocka_unit_test(nothing_is_sent_after_a_failure),
        cmocka_unit_test(json_has_commas_only_between_values),
        cmocka_unit_test(json_escapes_keys_and_strings),
        cmocka_unit_test(json_numbers_are_valid_in_any_locale),
        cmocka_unit_test(a_real_replacement_character_is_valid_utf8),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

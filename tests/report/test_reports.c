/* Time against budget, and writing reports. tests/cli/test_reports.py checks what they say. */
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "lowtide.h"
#include "plan/search/tradeoffs.h"
#include "report/contents.h"
#include "support/testing.h"

static lt_tradeoffs curve_of(const lt_tradeoff *points, int count) {
    lt_tradeoffs curve = {0};
    for (int i = 0; i < count; i++)
        lt_tradeoffs_offer(&curve, points[i]);
    return curve;
}

static void assert_curve(const lt_tradeoffs *curve, const lt_tradeoff *expected, int count) {
    assert_int_equal(curve->count, count);
    for (int i = 0; i < count; i++) {
        assert_int_equal(curve->points[i].bytes, expected[i].bytes);
        assert_true(curve->points[i].seconds == expected[i].seconds);
    }
}

static void a_curve_keeps_only_what_is_not_beaten(void **state) {
    (void)state;
    lt_tradeoffs curve =
        curve_of((lt_tradeoff[]){{30, 5}, {10, 9}, {40, 6}, {20, 4}, {50, 1}, {60, 0.999}, {10, 8}}, 7);
    assert_curve(&curve, (lt_tradeoff[]){{10, 8}, {20, 4}, {50, 1}}, 3);
    lt_tradeoffs_start_at(&curve, (lt_tradeoff){12, 10});
    lt_tradeoffs_settle(&curve, (lt_tradeoff){25, 5}, 30);
    assert_curve(&curve, (lt_tradeoff[]){{12, 10}, {25, 5}, {50, 1}}, 3);
}

static void phases_add_their_times_at_each_budget(void **state) {
    (void)state;
    lt_tradeoffs total = {0}, first = curve_of((lt_tradeoff[]){{10, 8}, {30, 2}}, 2);
    lt_tradeoffs second = curve_of((lt_tradeoff[]){{20, 4}, {40, 1}}, 2);
    lt_tradeoffs_append(&total, &first);
    lt_tradeoffs_append(&total, &second);
    assert_curve(&total, (lt_tradeoff[]){{20, 12}, {30, 6}, {40, 3}}, 3);
}

static void a_long_curve_is_bounded_and_thinned(void **state) {
    (void)state;
    lt_tradeoffs curve = {0};
    double seconds = 1e9;
    for (int64_t bytes = 1; bytes <= 300; bytes++)
        lt_tradeoffs_offer(&curve, (lt_tradeoff){bytes, seconds /= 1.1});
    assert_int_equal(curve.count, LT_MAX_TRADEOFFS);
    lt_tradeoffs_thin(&curve, 10, 2);
    assert_in_range(curve.count, 4, 13);
    assert_true(curve.points[0].bytes == 1 && curve.points[1].bytes == 2 && curve.points[curve.count - 1].bytes == 300);
}

typedef struct text {
    char bytes[1 << 16];
    size_t length;
} text;

static int append(void *user, const char *piece, size_t length) {
    text *all = user;
    assert_true(all->length + length < sizeof all->bytes);
    memcpy(all->bytes + all->length, piece, length);
    all->bytes[all->length += length] = '\0';
    return 0;
}

static void a_plan_is_written_in_every_format(void **state) {
    (void)state;
    static const char *const expected[] = {"planned peak", "Tasks", "</html>", "\"tradeoffs\""};
    static text written;
    lt_session *session;
    lt_report *report;
    assert_int_equal(lt_session_open(SOURCE_ROOT "/examples/video3d.onnx", NULL, &session, NULL), LT_OK);
    assert_int_equal(lt_session_plan(session, &report, NULL), LT_OK);
    for (int format = LT_FORMAT_TEXT; format <= LT_FORMAT_JSON; format++) {
        written.length = 0;
        assert_int_equal(lt_report_write(report, (lt_format)format, append, &written, NULL), LT_OK);
        assert_non_null(strstr(written.bytes, expected[format]));
    }
    assert_int_equal(lt_report_write(report, LT_FORMAT_JSON + 1, append, &written, NULL), LT_ERROR_USAGE);
    assert_int_equal(lt_report_write(NULL, LT_FORMAT_TEXT, append, &written, NULL), LT_ERROR_USAGE);
    lt_report_free(report);
    lt_session_close(session);
}

/* A program that was built with an earlier lowtide.h passes a struct that ends before `device`. The sanitizers see a
 * read past its end, and a copy of what follows it shows in any build. */
static void a_shorter_summary_can_be_compared(void **state) {
    (void)state;
    static text written;
    lt_session *session;
    lt_report *report;
    assert_int_equal(lt_session_open(SOURCE_ROOT "/examples/video3d.onnx", NULL, &session, NULL), LT_OK);
    assert_int_equal(lt_session_plan(session, &report, NULL), LT_OK);
    lt_summary whole = {.planned_bytes = 11, .min_bytes = 7, .spill_bytes = 5, .estimated_seconds = 3, .device = "cpu"};
    assert_int_equal(lt_report_add_precision(report, LT_PRECISION_BF16, &whole, NULL), LT_OK);
    assert_null(report->analysis.precisions[LT_PRECISION_BF16].device);

    void *shorter = memcpy(malloc(offsetof(lt_summary, device)), &whole, offsetof(lt_summary, device));
    assert_int_equal(lt_report_add_precision(report, LT_PRECISION_FP16, shorter, NULL), LT_OK);
    free(shorter);
    assert_int_equal(lt_report_write(report, LT_FORMAT_JSON, append, &written, NULL), LT_OK);
    assert_non_null(strstr(written.bytes, "\"fp16\": {\"planned_bytes\": 11, \"min_bytes\": 7, \"spill_bytes\": 5, "
                                          "\"estimated_seconds\": 3.000000000}"));
    lt_report_free(report);
    lt_session_close(session);
}

static void a_record_needs_only_a_summary(void **state) {
    (void)state;
    static text written;
    lt_run_record record = {.size = sizeof record, .peak_bytes = 7};
    assert_int_equal(lt_run_record_write(NULL, append, &written, NULL), LT_ERROR_USAGE);
    assert_int_equal(lt_run_record_write(&record, append, &written, NULL), LT_ERROR_USAGE);
    record.summary = &(lt_summary){0};
    assert_int_equal(lt_run_record_write(&record, append, &written, NULL), LT_OK);
    assert_non_null(strstr(written.bytes, "\"peak_bytes\": 7,\n \"seconds\": [],\n \"outputs\": []}\n"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_curve_keeps_only_what_is_not_beaten),
        cmocka_unit_test(phases_add_their_times_at_each_budget),
        cmocka_unit_test(a_long_curve_is_bounded_and_thinned),
        cmocka_unit_test(a_plan_is_written_in_every_format),
        cmocka_unit_test(a_shorter_summary_can_be_compared),
        cmocka_unit_test(a_record_needs_only_a_summary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

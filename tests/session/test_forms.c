/* Strings, maps, sequences and metadata through the C interface, also when an allocation fails. */
#include "session/open.h"
#include "support/onnx_writer.h"

enum { ONNX_STRING = 8 };

static void put_maps_output(onnx_writer *w, const char *name) {
    static const int nesting[] = {2, 4, 1, 5}; /* a type, its sequence, the sequence's element, and its map */
    open_message(w, 12);
    put_text(w, 1, name);
    for (int i = 0; i < LT_COUNT(nesting); i++)
        open_message(w, nesting[i]);
    for (int i = 0; i <= LT_COUNT(nesting); i++)
        close_message(w);
}

/* The scores pass through a sequence, and the best of each row picks a name. */
static void write_classifier(scratch_file *f) {
    onnx_writer w = start_model();
    put_text(&w, 2, "sorter");
    put_input(&w, "x", ONNX_FLOAT, DIMS(2, 3));
    open_initializer(&w, "names", ONNX_STRING, DIMS(3));
    put_text(&w, 6, "bolt");
    put_text(&w, 6, "nut");
    put_text(&w, 6, "bolt");
    close_message(&w);
    put_node(&w, "SplitToSequence", "x", "rows");
    open_node(&w, "ConcatFromSequence", "rows", "joined");
    put_int_attribute(&w, "axis", 0);
    close_message(&w);
    open_node(&w, "ArgMax", "joined", "best");
    put_int_attribute(&w, "axis", 1);
    close_message(&w);
    put_node(&w, "Gather", "names best", "label");
    open_node(&w, "ZipMap", "joined", "scores");
    put_text(&w, 7, "ai.onnx.ml");
    put_ints_attribute(&w, "classlabels_int64s", DIMS(7, 8, 9));
    close_message(&w);
    put_typed_output(&w, "label", ONNX_STRING, DIMS(2, 1));
    put_maps_output(&w, "scores");
    finish_model(&w, f);
    free_model(&w);
}

static lt_status classify(lt_session *session, int64_t *labels, lt_error *error) {
    static const float x[] = {0, 5, 1, 2, 3, 4};
    LT_TRY(lt_bind_input_memory(session, 0, LT_F32, DIMS(2, 3), x, error));
    LT_TRY(lt_bind_output_memory(session, 0, labels, 2 * sizeof *labels, error));
    return lt_session_run(session, NULL, error);
}

static void assert_classified(const lt_session *session, const int64_t *labels) {
    const lt_value_form *names = lt_session_result(session, 0)->form, *maps = lt_session_output(session, 1)->form;
    assert_null(lt_session_input(session, 0)->form);
    assert_int_equal(names->kind, LT_VALUE_STRINGS);
    assert_string_equal(names->strings[labels[0]], "nut");
    assert_string_equal(names->strings[labels[1]], "bolt");
    assert_int_equal(maps->kind, LT_VALUE_MAPS);
    assert_int_equal(maps->count, 3);
    assert_null(maps->strings);
    assert_int_equal(maps->numbers[2], 9);
}

static void a_classifier_names_its_classes_unless_memory_runs_out(void **state) {
    scratch_file *f = *state;
    write_classifier(f);
    lt_session_options options = {.size = sizeof options, .threads = 1};
    do {
        f->heap = (lt_heap){.fail_at = f->heap.fail_at + 1};
        lt_session *session;
        int64_t labels[2] = {0};
        lt_status status = lt_session_open_on(&f->heap, LT_MODEL_AT(f->path), &options, &session, &f->error);
        if (status == LT_OK)
            status = classify(session, labels, &f->error);
        if (status == LT_OK)
            assert_classified(session, labels);
        else
            assert_fails(f, status, LT_ERROR_SYSTEM, "out of memory");
        lt_session_close(session);
        assert_int_equal(f->heap.live, 0);
    } while (f->heap.allocations >= f->heap.fail_at);
}

static void metadata_outlast_their_session(void **state) {
    scratch_file *f = *state;
    write_classifier(f);
    lt_session *session;
    lt_metadata *metadata;
    assert_ok(f, lt_session_open(f->path, NULL, &session, &f->error));
    assert_fails(f, lt_session_metadata(session, NULL, &f->error), LT_ERROR_USAGE, "a place for the metadata");
    assert_ok(f, lt_session_metadata(session, &metadata, &f->error));
    lt_session_close(session);
    assert_string_equal(metadata->graph_name, "sorter");
    assert_string_equal(metadata->description, "");
    assert_int_equal(metadata->count, 0);
    lt_metadata_free(metadata);
    lt_metadata_free(NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        file_test(a_classifier_names_its_classes_unless_memory_runs_out),
        file_test(metadata_outlast_their_session),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

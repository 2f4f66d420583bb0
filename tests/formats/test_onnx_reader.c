#include <stdio.h>
#include <string.h>

#include "passes/lowering/phases.h"
#include "support/onnx_writer.h"

/* A model with weights, attributes, shape arithmetic, a count that depends on the data, a branch, a loop and a
 * function. */
static onnx_writer varied_model(void) {
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(1, 2, 5, 5));
    put_input(&w, "c", ONNX_BOOL, DIMS(1));
    put_weight(&w, "w", DIMS(2, 2, 3, 3));
    put_int64s(&w, "n", DIMS(2));
    open_node(&w, "Conv", "x w", "a");
    put_ints_attribute(&w, "pads", DIMS(1, 1, 1, 1));
    put_ints_attribute(&w, "strides", DIMS(1, 1));
    close_message(&w);
    put_node(&w, "Reshape", "a s", "b");
    put_node(&w, "Shape", "x", "s");
    put_node(&w, "Call", "b", "z");

    open_node(&w, "If", "c", "d");
    for (int branch = 0; branch < 2; branch++) {
        open_subgraph(&w, branch ? "then_branch" : "else_branch");
        put_node(&w, branch ? "Relu" : "Neg", "b", "e");
        put_output(&w, "e");
        close_subgraph(&w);
    }
    close_message(&w);

    open_node(&w, "Loop", "n  d", "y");
    open_subgraph(&w, "body");
    put_input(&w, "i", ONNX_INT64, DIMS(1));
    put_input(&w, "k", ONNX_BOOL, DIMS(1));
    put_input(&w, "u", ONNX_FLOAT, DIMS(1));
    put_node(&w, "Add", "u a", "v");
    put_output(&w, "k");
    put_output(&w, "v");
    close_subgraph(&w);
    close_message(&w);

    put_output(&w, "y");
    put_output(&w, "z");
    close_message(&w);

    open_message(&w, 25);
    put_text(&w, 1, "Call");
    put_text(&w, 4, "p");
    put_text(&w, 5, "q");
    open_message(&w, 7);
    put_text(&w, 1, "p");
    put_text(&w, 2, "q");
    put_text(&w, 4, "NonZero");
    return w;
}

/* Lowers the worst case, for the inputs that the model declares. */
static lt_status lower(scratch_file *f, const lt_model *model) {
    int count = model->input_count;
    const lt_declared *declared = model->inputs;
    lt_given given[8];
    assert_true(count <= LT_COUNT(given));
    for (int i = 0; i < count; i++)
        given[i] = (lt_given){.dtype = declared[i].dtype, .shape = declared[i].shape};
    const lt_processing processing = {.model = model};
    lt_phases *lowering;
    lt_status status = lt_phases_start(&processing, given, false, &f->heap, &lowering, &f->error);
    for (lt_phase phase = {0}; status == LT_OK && !phase.last;)
        status = lt_phases_next(lowering, &phase, &f->error);
    lt_phases_end(lowering);
    return status;
}

static lt_status open_and_lower(scratch_file *f) {
    lt_model *model;
    LT_TRY(lt_model_open(&f->heap, LT_MODEL_AT(f->path), &model, &f->error));
    lt_status status = lower(f, model);
    lt_model_close(model);
    return status;
}

static void assert_model_refused(scratch_file *f, onnx_writer *w, const char *words) {
    finish_model(w, f);
    free_model(w);
    assert_file_refused(f, open_and_lower(f), words);
}

static void every_truncation_is_refused(void **state) {
    onnx_writer w = varied_model();
    finish_model(&w, *state);
    assert_int_equal(open_and_lower(*state), LT_OK);
    for (size_t kept = 0; kept < w.count; kept++) {
        scratch_file_write(*state, w.bytes, kept);
        assert_file_refused(*state, open_and_lower(*state), kept ? "cut short" : "empty");
    }
    free_model(&w);
}

static void corrupt_models_are_lowered_or_refused(void **state) {
    scratch_file *f = *state;
    onnx_writer w = varied_model();
    finish_model(&w, f);
    int lowered = 0;
    for (int trial = 0; trial < case_count(4000); trial++) {
        scratch_file_corrupt(f, w.bytes, w.count);
        lt_status status = open_and_lower(f);
        if (status != LT_OK)
            assert_file_refused(f, status, "");
        lowered += status == LT_OK;
        assert_int_equal(f->heap.live, 0);
    }
    assert_true(lowered > case_count(100));
    assert_true(f->heap.peak < 8 * LT_MIB);
    free_model(&w);
}

static void any_allocation_may_fail(void **state) {
    scratch_file *f = *state;
    onnx_writer w = varied_model();
    finish_model(&w, f);
    free_model(&w);
    assert_int_equal(open_and_lower(f), LT_OK);
    for (int64_t attempt = f->heap.allocations; attempt > 0; attempt--) {
        f->heap = (lt_heap){.fail_at = attempt};
        assert_int_equal(open_and_lower(f), LT_ERROR_SYSTEM);
        assert_int_equal(f->heap.live, 0);
    }
}

static onnx_writer start_x_to_y(void) {
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(1, 4, 8, 8));
    put_output(&w, "y");
    return w;
}

static void broken_graphs_are_explained(void **state) {
    static const char *const cases[][5] = {
        {"x b", "a", "a", "b", "cycle"},
        {"x x", "y", "x", "y", "'y' is defined twice"},
        {"x ghost", "a", "a", "y", "reads tensor 'ghost'"},
        {"x x", "a", "a", "b", "nothing computes output 'y'"},
        {"x", "a", "a", "y", "node 'a' (Add): it has 1 inputs"},
        {" x", "a", "a", "y", "input 0 is missing"},
        {"x x", "a", "a", "b y", "no output 1"},
    };
    for (int i = 0; i < LT_COUNT(cases); i++) {
        onnx_writer w = start_x_to_y();
        put_node(&w, "Add", cases[i][0], cases[i][1]);
        put_node(&w, "Relu", cases[i][2], cases[i][3]);
        if (i == 0)
            put_node(&w, "Relu", "b", "y");
        assert_model_refused(*state, &w, cases[i][4]);
    }
}

static void broken_tensors_are_explained(void **state) {
    onnx_writer w = start_model();
    open_initializer(&w, "w", ONNX_FLOAT, DIMS(1000));
    put_text(&w, 9, "four");
    assert_model_refused(*state, &w, "tensor 'w': its shape needs 4000 bytes, and it holds 4");

    w = start_model();
    open_initializer(&w, "w", ONNX_INT64, DIMS(INT64_C(1) << 40));
    put_integer(&w, 7, 1);
    assert_model_refused(*state, &w, "it holds 8");

    w = start_model();
    open_initializer(&w, "w", ONNX_FLOAT, DIMS(INT64_C(1) << 40, INT64_C(1) << 40));
    assert_model_refused(*state, &w, "2^44");

    w = start_model();
    open_initializer(&w, "w", ONNX_FLOAT, DIMS(1, 1, 1, 1, 1, 1, 1, 1));
    put_integer(&w, 1, 1);
    assert_model_refused(*state, &w, "tensor 'w': it has more than 8 axes");
}

static void nesting_is_limited(void **state) {
    onnx_writer w = start_model();
    for (int level = 0; level < 80; level++) {
        open_node(&w, "If", "c", "y");
        open_subgraph(&w, "then_branch");
    }
    assert_model_refused(*state, &w, "nested more than 32 deep");
}

static void names_are_limited(void **state) {
    static char name[65538];
    memset(name, 'n', sizeof name - 1);
    onnx_writer w = start_model();
    put_output(&w, name);
    assert_model_refused(*state, &w, "longer than 65536 bytes");
}

/* The nodes come last to first, so sorting them goes 10,000 deep. */
static void a_large_model_is_lean(void **state) {
    scratch_file *f = *state;
    onnx_writer w = start_model();
    char inputs[200], output[64];
    for (int i = 10000; i > 0; i--) {
        (void)snprintf(output, sizeof output, "/blocks/blocks.%d/Conv_output_0", i);
        int length = snprintf(inputs, sizeof inputs, "/blocks/blocks.%d/Conv_output_0", i - 1);
        if (i % 2) {
            put_node(&w, "Relu", inputs, output);
            continue;
        }
        (void)snprintf(inputs + length, 64, " blocks.%d.weight", i);
        put_weight(&w, inputs + length + 1, DIMS(4, 4, 3, 3));
        open_node(&w, "Conv", inputs, output);
        put_ints_attribute(&w, "dilations", DIMS(1, 1));
        put_ints_attribute(&w, "kernel_shape", DIMS(3, 3));
        put_ints_attribute(&w, "pads", DIMS(1, 1, 1, 1));
        put_ints_attribute(&w, "strides", DIMS(1, 1));
        close_message(&w);
    }
    put_input(&w, "/blocks/blocks.0/Conv_output_0", ONNX_FLOAT, DIMS(1, 4, 8, 8));
    put_output(&w, "/blocks/blocks.10000/Conv_output_0");
    lt_model *model;
    assert_int_equal(open_written_model(&w, f, &model), LT_OK);
    print_message("held %lld KiB, at most %lld KiB\n", (long long)(f->heap.live / LT_KIB),
                  (long long)(f->heap.peak / LT_KIB));
    assert_true(f->heap.live < 3 * LT_MIB && f->heap.peak < 5 * LT_MIB);
    assert_int_equal(model->layer_count, 10000);
    assert_int_equal(lower(f, model), LT_OK);
    lt_model_close(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        file_test(every_truncation_is_refused),
        file_test(corrupt_models_are_lowered_or_refused),
        file_test(any_allocation_may_fail),
        file_test(broken_graphs_are_explained),
        file_test(broken_tensors_are_explained),
        file_test(nesting_is_limited),
        file_test(names_are_limited),
        file_test(a_large_model_is_lean),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

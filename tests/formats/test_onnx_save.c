#include <stdio.h>
#include <string.h>

#include "formats/onnx/training/save.h"
#include "formats/onnx/types.h"
#include "support/onnx_writer.h"

enum { COUNT = 300, PARAMETERS = 6, ONNX_FLOAT16 = 10 };

/* The paths of the files that lie beside the model's own. */
typedef struct paths {
    char weights[600], saved[600], data[600];
} paths;

static void put_entry(onnx_writer *w, const char *key, const char *value) {
    open_message(w, 13);
    put_text(w, 1, key);
    put_text(w, 2, value);
    close_message(w);
}

static void put_external(onnx_writer *w, const char *name, const char *path) {
    open_initializer(w, name, ONNX_FLOAT, DIMS(COUNT));
    put_entry(w, "location", strrchr(path, '/') + 1);
    put_integer(w, 14, 1);
    close_message(w);
}

static void put_branch(onnx_writer *w, const char *name, const char *path) {
    open_subgraph(w, name);
    put_external(w, "inner", path);
    put_node(w, "Add", "sum inner", "result");
    put_output(w, "result");
    close_subgraph(w);
}

/* Opens a model that has a weight of each form, and constants in external data that are not parameters. */
static lt_model *open_original(scratch_file *f, paths *p, const float *old) {
    (void)snprintf(p->weights, sizeof p->weights, "%s.weights", f->path);
    (void)snprintf(p->saved, sizeof p->saved, "%s.onnx", f->path);
    (void)snprintf(p->data, sizeof p->data, "%s.onnx.data", f->path);
    FILE *file = fopen(p->weights, "wb");
    assert_true(file && fwrite(old, sizeof(float), COUNT, file) == COUNT && fclose(file) == 0);

    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(COUNT));
    put_input(&w, "choice", ONNX_BOOL, DIMS(1));
    put_floats(&w, "raw", DIMS(COUNT), old);
    put_external(&w, "external", p->weights);
    open_initializer(&w, "typed", ONNX_FLOAT, DIMS(COUNT));
    put_bytes(&w, 4, old, COUNT * sizeof(float));
    close_message(&w);
    open_initializer(&w, "half", ONNX_FLOAT16, DIMS(COUNT));
    for (int i = 0; i < COUNT; i++)
        put_integer(&w, 5, 0);
    close_message(&w);
    put_node(&w, "Identity", "raw", "tied");
    put_node(&w, "Identity", "external", "tied_external");
    put_node(&w, "Identity", "raw", "ratio");
    put_node(&w, "Sum", "x raw external typed half tied tied_external", "all");
    put_node(&w, "Dropout", "all ratio", "sum");
    open_node(&w, "If", "choice", "y");
    put_branch(&w, "then_branch", p->weights);
    put_branch(&w, "else_branch", p->weights);
    close_message(&w);
    put_output(&w, "y");
    lt_model *model;
    if (open_written_model(&w, f, &model) != LT_OK)
        fail_msg("%s", f->error.message);
    return model;
}

static void assert_holds(const lt_stored *tensor, const float *expected) {
    float values[COUNT];
    assert_int_equal(lt_stored_read(tensor, 0, COUNT, LT_F32, values, NULL), LT_OK);
    assert_memory_equal(values, expected, sizeof values);
}

static void assert_saved(scratch_file *f, const char *path, const lt_stored *values, const float *old, int files) {
    lt_model *model;
    lt_zone zone = {.heap = &f->heap};
    lt_parameters parameters;
    if (lt_model_open(&f->heap, LT_MODEL_AT(path), &model, &f->error) != LT_OK)
        fail_msg("%s", f->error.message);
    assert_int_equal(lt_as_onnx(model)->file_count, files);
    assert_int_equal(lt_as_onnx(model)->graph.node_count, 3);
    assert_int_equal(lt_model_parameters(model, &zone, &parameters, NULL), LT_OK);
    assert_int_equal(parameters.count, PARAMETERS);
    for (int i = 0; i < PARAMETERS; i++) {
        const lt_stored *tensor = &parameters.items[i].tensor;
        assert_string_equal(tensor->name, values[i].name);
        assert_int_equal(tensor->dtype, strcmp(tensor->name, "half") == 0 ? LT_F16 : LT_F32);
        assert_holds(tensor, values[i].storage.memory);
    }
    assert_holds(&parameters.items[PARAMETERS].tensor, old);
    for (int i = 0; i < 2; i++) {
        const lt_onnx_graph *branch = lt_as_onnx(model)->graph.nodes[2].attributes.items[i].data;
        lt_stored inner;
        assert_true(lt_onnx_stored(&branch->initializers[0], &inner));
        assert_holds(&inner, old);
    }
    lt_zone_release(&zone);
    lt_model_close(model);
}

static void saving_replaces_the_parameters_and_keeps_the_rest(void **state) {
    scratch_file *f = *state;
    static float numbers[COUNT + PARAMETERS + 1];
    for (int i = 0; i < LT_COUNT(numbers); i++)
        numbers[i] = (float)i;
    paths p;
    lt_model *model = open_original(f, &p, numbers);
    lt_zone zone = {.heap = &f->heap};
    lt_parameters parameters;
    assert_int_equal(lt_model_parameters(model, &zone, &parameters, NULL), LT_OK);
    assert_int_equal(parameters.count, PARAMETERS);
    lt_stored values[PARAMETERS];
    for (int i = 0; i < PARAMETERS; i++)
        values[i] = (lt_stored){parameters.items[i].tensor.name, LT_F32, *DIMS(COUNT), {.memory = numbers + 1 + i}};
    _Alignas(16) char memory[LT_MIN_BUFFER_BYTES];
    const lt_buffer buffer = {memory, sizeof memory};

    assert_int_equal(lt_onnx_save(model, &parameters, values, f->path, buffer, NULL), LT_ERROR_USAGE);
    assert_int_equal(lt_onnx_save(model, &parameters, values, p.weights, buffer, NULL), LT_ERROR_USAGE);
    assert_int_equal(lt_onnx_save_within(model, &parameters, values, p.saved, buffer, 100, NULL), LT_ERROR_DATA);
    assert_true(remove(p.saved) != 0 && remove(p.data) != 0);

    assert_int_equal(remove(p.weights), 0); /* the original has it open, and a copy must not need it */
    assert_int_equal(lt_onnx_save(model, &parameters, values, p.saved, buffer, NULL), LT_OK);
    assert_saved(f, p.saved, values, numbers, 1);
    assert_int_equal(lt_onnx_save_within(model, &parameters, values, p.saved, buffer, 4000, NULL), LT_OK);
    assert_saved(f, p.saved, values, numbers, 2);
    assert_true(remove(p.saved) == 0 && remove(p.data) == 0);
    lt_zone_release(&zone);
    lt_model_close(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {file_test(saving_replaces_the_parameters_and_keeps_the_rest)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

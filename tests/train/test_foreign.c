/* Models that call their opener and state their own backward passes, and gradients that are reported as they complete.
 */
#include <math.h>
#include <string.h>

#include "formats/onnx/fields.h"
#include "support/onnx_writer.h"

enum { ROWS = 64, COLUMNS = 96, ELEMENTS = ROWS * COLUMNS, MOST_CALLS = 2 };

static float x[ELEMENTS], y[ELEMENTS], seed[ELEMENTS];

static void open_own_node(onnx_writer *w, const char *type, const char *inputs, const char *output) {
    open_node(w, type, inputs, output);
    put_text(w, NODE_DOMAIN, "lowtide");
}

static void put_own_node(onnx_writer *w, const char *type, const char *inputs, const char *output) {
    open_own_node(w, type, inputs, output);
    close_message(w);
}

/* y = gain * mirrored(x * weight), where the call mirrors its operand. Its backward pass gives tanh of the gradient. */
static onnx_writer mirroring_model(bool has_backward) {
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(ROWS, COLUMNS));
    put_output(&w, "y");
    put_floats(&w, "weight", DIMS(1), (float[]){2});
    put_floats(&w, "gain", DIMS(1), (float[]){3});
    put_node(&w, "Mul", "x weight", "a");
    open_own_node(&w, "Call", "a", "b");
    put_int_attribute(&w, "number", 7);
    put_int_attribute(&w, "dtype", ONNX_FLOAT);
    put_ints_attribute(&w, "shape", DIMS(ROWS, COLUMNS));
    close_message(&w);
    put_own_node(&w, "IncomingGradient", "b", "db");
    put_node(&w, "Tanh", "db", "da");
    put_own_node(&w, "Backward", "a da", "backward");
    put_own_node(&w, "WithBackward", "b backward db", "c");
    put_node(&w, "Mul", has_backward ? "c gain" : "b gain", "y");
    end_model(&w);
    return w;
}

typedef struct caller {
    int calls, fails;
    float gradients[2], seen[2]; /* `seen` is each gradient as it was when it was reported. */
    int order[2], reported;
} caller;

static float *element(const lt_array *array, int row, int column) {
    return (float *)((char *)array->data + row * array->strides[0] + column * array->strides[1]);
}

static int mirror(void *user, int64_t number, const lt_array *operands, int count, const lt_array *result) {
    caller *c = user;
    assert_true(number == 7 && count == 1 && operands->dtype == LT_F32 && result->shape.dims[1] == COLUMNS);
    for (int i = 0; i < ELEMENTS; i++)
        *element(result, i / COLUMNS, i % COLUMNS) = *element(operands, ROWS - 1 - i / COLUMNS, i % COLUMNS);
    c->calls++;
    return c->fails;
}

static bool note_gradient(void *user, int weight) {
    caller *c = user;
    c->seen[weight] = c->gradients[weight];
    c->order[c->reported++] = weight;
    return true;
}

static lt_trainer *open_model(scratch_file *f, const onnx_writer *w, caller *c, int64_t budget) {
    lt_model_source source = {
        .size = sizeof source, .data = w->bytes, .bytes = w->count, .foreign = c ? mirror : NULL, .user = c};
    lt_session_options options = {.size = sizeof options, .budget_bytes = budget};
    lt_trainer *trainer;
    assert_ok(f, lt_trainer_open_from(&source, &options, NULL, &trainer, &f->error));
    for (int i = 0; i < ELEMENTS; i++) {
        x[i] = sinf((float)i);
        seed[i] = x[i] * x[i] * x[i];
    }
    lt_session *session = lt_trainer_session(trainer);
    assert_ok(f, lt_bind_input_memory(session, 0, LT_F32, DIMS(ROWS, COLUMNS), x, &f->error));
    assert_ok(f, lt_bind_output_memory(session, 0, y, sizeof y, &f->error));
    assert_ok(f, lt_bind_output_gradient(trainer, 0, seed, ELEMENTS, &f->error));
    for (int i = 0; c && i < 2; i++)
        assert_ok(f, lt_bind_weight_gradient(trainer, i, &c->gradients[i], 1, &f->error));
    return trainer;
}

static void check_step(const caller *c) {
    double of_weight = 0, of_gain = 0;
    for (int i = 0; i < ELEMENTS; i++) {
        float mirrored = 2 * x[(ROWS - 1 - i / COLUMNS) * COLUMNS + i % COLUMNS];
        assert_true(fabsf(y[i] - 3 * mirrored) < 1e-5F);
        of_weight += tanh(3.0 * seed[i]) * x[i];
        of_gain += (double)seed[i] * mirrored;
    }
    assert_true(fabs(c->gradients[0] - of_weight) < 0.05 && fabs(c->gradients[1] - of_gain) < 0.05);
}

static void a_call_and_its_backward_pass_run_in_any_budget(void **state) {
    scratch_file *f = *state;
    onnx_writer w = mirroring_model(true);
    for (int64_t budget = LT_BUDGET_SMALLEST; budget <= 0; budget++) {
        caller c = {0};
        lt_trainer *trainer = open_model(f, &w, &c, budget);
        lt_ticket ticket;
        lt_run_options options = {.size = sizeof options, .user = &c, .gradient_ready = note_gradient};
        assert_ok(f, lt_trainer_forward(trainer, NULL, &ticket, &f->error));
        assert_ok(f, lt_trainer_backward(trainer, &ticket, &options, &f->error));
        check_step(&c);
        assert_in_range(c.calls, 1, MOST_CALLS);
        assert_true(c.reported == 2 && c.order[0] != c.order[1]);
        assert_memory_equal(c.seen, c.gradients, sizeof c.seen);
        lt_trainer_close(trainer);
    }
    free_model(&w);
}

static void assert_forward_fails(scratch_file *f, bool has_backward, caller *c, const char *cause) {
    onnx_writer w = mirroring_model(has_backward);
    lt_trainer *trainer = open_model(f, &w, c, 0);
    assert_fails(f, lt_trainer_forward(trainer, NULL, &(lt_ticket){0}, &f->error), LT_ERROR_DATA, cause);
    lt_trainer_close(trainer);
    free_model(&w);
}

static void what_cannot_be_called_or_differentiated_is_refused(void **state) {
    assert_forward_fails(*state, true, NULL, "takes no calls");
    assert_forward_fails(*state, true, &(caller){.fails = 1}, "the foreign call has failed");
    assert_forward_fails(*state, false, &(caller){0}, "foreign has no gradient");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        file_test(a_call_and_its_backward_pass_run_in_any_budget),
        file_test(what_cannot_be_called_or_differentiated_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

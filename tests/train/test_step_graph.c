/* Builds and plans training steps from a description alone, with no trainer and no data. */
#include <string.h>

#include "session/open.h"
#include "support/onnx_writer.h"
#include "train/step_plan.h"

enum { ROWS = 6, WIDTH = 8, W = 0, B = 1 };

typedef struct fixture {
    lt_parameters parameters;
    lt_step_spec spec;
    lt_graph graph;
} fixture;

/* y = x w + b. */
static void write_model(scratch_file *f) {
    onnx_writer writer = start_model();
    put_input(&writer, "x", ONNX_FLOAT, DIMS(ROWS, WIDTH));
    put_weight(&writer, "w", DIMS(WIDTH, WIDTH));
    put_weight(&writer, "b", DIMS(WIDTH));
    put_node(&writer, "MatMul", "x w", "product");
    put_node(&writer, "Add", "product b", "y");
    put_output(&writer, "y");
    finish_model(&writer, f);
    free_model(&writer);
}

/* Describes a step with a loss, in which both weights are trained. */
static void describe(scratch_file *f, lt_precision precision, fixture *self) {
    lt_session *session;
    lt_session_options options = {.size = sizeof options, .threads = 1, .precision = precision};
    write_model(f);
    assert_ok(f, lt_session_open_on(&f->heap, LT_MODEL_AT(f->path), &options, &session, &f->error));
    assert_ok(f, lt_model_parameters(session->model, &session->zone, &self->parameters, &f->error));
    assert_ok(f, lt_step_spec_init(&self->spec, session, &self->parameters, &f->error));
    lt_graph_init(&self->graph, &session->work);
    session->given[0] = (lt_given){.dtype = LT_F32, .shape = *DIMS(ROWS, WIDTH)};
    self->spec.kind = LT_STEP_WITH_LOSS;
    self->spec.outputs[0] = (lt_step_output){.loss = LT_LOSS_MSE, .target.shape.rank = -1};
    self->spec.weights[W] = self->spec.weights[B] = (lt_step_weight){.has_slot = true, .in_memory = true};
}

static void finish(fixture *self) {
    lt_graph_release(&self->graph);
    lt_session_close(self->spec.session);
}

static void build(scratch_file *f, fixture *self) {
    lt_phase phase;
    lt_model_sizes sizes;
    lt_graph_release(&self->graph);
    assert_ok(f, lt_build_step(&self->spec, &self->graph, &phase, &sizes, &f->error));
}

/* Returns NULL if the graph does not write the slot. */
static const lt_port *port_for(const fixture *self, int slot) {
    for (int i = 0; i < self->graph.output_count; i++)
        if (self->graph.outputs[i].port.slot == slot)
            return &self->graph.outputs[i].port;
    return NULL;
}

static void the_description_decides_what_gets_a_gradient(void **state) {
    scratch_file *f = *state;
    fixture self;
    describe(f, LT_PRECISION_FP32, &self);
    const lt_step_slots *slot = &self.spec.slot;
    self.spec.weights[W] = (lt_step_weight){.frozen = true};
    self.spec.inputs[0].gets_gradient = true;
    build(f, &self);
    assert_int_equal(self.graph.output_count, 3);
    assert_true(port_for(&self, slot->loss) && port_for(&self, slot->input_gradients));
    assert_non_null(port_for(&self, slot->weight_results + B));
    assert_true(self.spec.weights[B].reached && !self.spec.weights[W].reached);

    self.spec.kind = LT_STEP_FORWARD_ONLY;
    self.spec.outputs[0].wanted = true;
    build(f, &self);
    assert_int_equal(self.graph.output_count, 1);
    assert_false(lt_graph_has_backward_pass(&self.graph));
    finish(&self);
}

static void only_a_scaled_loss_makes_a_step_hold_its_gradients(void **state) {
    scratch_file *f = *state;
    for (int scaled = 0; scaled < 2; scaled++) {
        fixture self;
        describe(f, scaled ? LT_PRECISION_FP16 : LT_PRECISION_BF16, &self);
        self.spec.holding = LT_HOLD_IF_SCALED;
        build(f, &self);
        assert_int_equal(self.spec.loss_is_scaled, scaled);
        assert_int_equal(port_for(&self, self.spec.slot.weight_results + W)->after,
                         scaled ? LT_NO_SLOT : self.spec.slot.weights + W);
        finish(&self);
    }
}

static const lt_prepared *plan(scratch_file *f, fixture *self) {
    lt_memory_estimate estimate;
    assert_ok(f, lt_promise_step(&self->spec, NULL, &estimate, &f->error));
    return self->spec.session->cache.phases;
}

static void each_description_has_its_own_plan(void **state) {
    scratch_file *f = *state;
    fixture self;
    describe(f, LT_PRECISION_FP32, &self);
    const lt_prepared *both = plan(f, &self);
    self.spec.weights[B].frozen = true;
    assert_int_equal(plan(f, &self)->plan->graph.output_count, both->plan->graph.output_count - 1);
    self.spec.weights[B].frozen = false;
    assert_ptr_equal(plan(f, &self), both);
    finish(&self);
}

typedef struct script_text {
    char text[1 << 16];
    size_t length;
} script_text;

static int append(void *user, const char *text, size_t length) {
    script_text *script = user;
    assert_true(script->length + length < sizeof script->text);
    memcpy(script->text + script->length, text, length);
    script->length += length;
    return 0;
}

static void a_script_has_a_backward_pass_only_if_something_gets_a_gradient(void **state) {
    scratch_file *f = *state;
    static const char *const names[] = {"w", NULL};
    write_model(f);
    for (int backward = 0; backward < 2; backward++) {
        script_text script = {0};
        lt_script_options options = {.size = sizeof options,
                                     .weights = names,
                                     .gradients = backward ? names : NULL,
                                     .write = append,
                                     .user = &script};
        assert_ok(f, lt_write_script(f->path, NULL, &options, &f->error));
        assert_non_null(strstr(script.text, "\"given\""));
        assert_int_equal(strstr(script.text, "\"output_gradient\"") != NULL, backward);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        file_test(the_description_decides_what_gets_a_gradient),
        file_test(only_a_scaled_loss_makes_a_step_hold_its_gradients),
        file_test(each_description_has_its_own_plan),
        file_test(a_script_has_a_backward_pass_only_if_something_gets_a_gradient),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

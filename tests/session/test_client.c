/* Uses a session as inference and the trainer do, with a graph that is not the model's: y = -x where the model has a
 * ReLU. */
#include <string.h>

#include "backends/cpu/backend.h"
#include "ops/compose.h"
#include "session/bind.h"
#include "session/execute.h"
#include "session/guard.h"
#include "session/key.h"
#include "session/open.h"
#include "session/ports.h"
#include "session/promise.h"
#include "support/onnx_writer.h"

enum { COUNT = 100000, INPUT_SLOT = 0, OUTPUT_SLOT = 1 };

static float x[COUNT], y[COUNT];

typedef struct client {
    lt_session *session;
    int graphs_built;
} client;

static lt_status try_open(scratch_file *f, lt_session_options options, lt_session **session) {
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(COUNT));
    put_node(&w, "Relu", "x", "y");
    put_output(&w, "y");
    finish_model(&w, f);
    free_model(&w);
    options.size = sizeof options;
    options.threads = 2;
    return lt_session_open_on(&f->heap, LT_MODEL_AT(f->path), &options, session, &f->error);
}

static client open_client(scratch_file *f, int64_t budget) {
    client self = {0};
    assert_ok(f, try_open(f, (lt_session_options){.budget_bytes = budget}, &self.session));
    for (int i = 0; i < COUNT; i++)
        x[i] = (float)random_real(&f->random, -1, 1);
    assert_ok(f, lt_bind_input_memory(self.session, 0, LT_F32, DIMS(COUNT), x, &f->error));
    assert_ok(f, lt_bind_output_memory(self.session, 0, y, sizeof y, &f->error));
    return self;
}

static lt_status prepare(client *self, const lt_key *key, const lt_prepare_options *options, lt_prepared **prepared,
                         lt_error *error) {
    lt_preparation preparation = lt_start_preparation(self->session, options, true, 0);
    lt_graph graph;
    lt_graph_init(&graph, &self->session->work);
    graph.layer = 0;
    lt_node *input = lt_graph_input(&graph, LT_F32, DIMS(COUNT), (lt_port){.slot = INPUT_SLOT, .in_memory = true});
    lt_graph_output(&graph, lt_unary(&graph, LT_FN_NEG, input), (lt_port){.slot = OUTPUT_SLOT});
    self->graphs_built++;
    lt_phase_result result = {.slot = OUTPUT_SLOT, .dtype = LT_F32, .shape = *DIMS(COUNT)};
    lt_phase phase = {.graph = &graph, .results = &result, .result_count = 1, .last = true};
    LT_TRY(lt_optimise_phase(&preparation, key, &phase, NULL, error));
    return lt_plan_phase(&preparation, prepared, error);
}

static lt_status promise(client *self, const lt_key *key, lt_memory_estimate *estimate, lt_error *error) {
    lt_cache *cache = &self->session->cache;
    if (!lt_recall_estimate(lt_cache_find(cache, key), estimate)) {
        lt_prepare_options options = lt_make_room_for_dry_run(self->session, NULL);
        lt_prepared *prepared;
        lt_start_dry_run(&options, estimate);
        LT_TRY(prepare(self, key, &options, &prepared, error));
        LT_TRY(lt_count_phase(&options, prepared, 0, estimate, error));
        lt_end_dry_phase(self->session, prepared, true);
    }
    return lt_make_promise(self->session, lt_cache_find(cache, key), false, estimate, error);
}

static lt_status run_phase(lt_run *run, lt_prepared *prepared, lt_error *error) {
    lt_storage slots[] = {[INPUT_SLOT] = {.memory = x}, [OUTPUT_SLOT] = {0}};
    LT_TRY(lt_begin_phase(run, prepared, 0, slots, error));
    return lt_execute_phase(run, &(lt_execute_request){.slots = slots}, error);
}

static lt_status promise_and_run(client *self, lt_run *run, lt_zone *zone, lt_error *error) {
    LT_TRY(lt_open_inputs(self->session, true, error));
    lt_key_builder key = lt_start_key(self->session, zone);
    LT_TRY(lt_key_status(&key, error));
    LT_TRY(promise(self, &key.key, &run->estimate, error));
    LT_TRY(lt_start_work(run, error));
    lt_prepared *prepared = lt_cache_find(&self->session->cache, &key.key);
    assert_non_null(prepared);
    return lt_end_phase(run, run_phase(run, prepared, error), error);
}

static lt_status run_client(scratch_file *f, client *self) {
    lt_run run;
    lt_zone zone = {.heap = &self->session->work};
    memset(y, 0, sizeof y);
    LT_TRY(lt_begin_run(&run, self->session, NULL, true, &f->error));
    lt_status status = lt_end_run(&run, promise_and_run(self, &run, &zone, &f->error), &f->error);
    lt_zone_release(&zone);
    return status;
}

static void a_client_runs_its_own_graph_within_the_promise_and_plans_once(void **state) {
    scratch_file *f = *state;
    client self = open_client(f, LT_BUDGET_SMALLEST);
    for (int run = 0; run < 2; run++) {
        assert_ok(f, run_client(f, &self));
        for (int i = 0; i < COUNT; i++)
            assert_true(y[i] == -x[i]);
    }
    assert_int_equal(self.graphs_built, 1);
    assert_in_range(f->heap.peak, 1, lt_session_summary(self.session)->planned_bytes);
    assert_int_equal(lt_session_result(self.session, 0)->shape.dims[0], COUNT);
    lt_session_close(self.session);
}

static void a_clients_own_bytes_count_towards_the_budget(void **state) {
    scratch_file *f = *state;
    client self = open_client(f, 8 * LT_MIB);
    assert_ok(f, run_client(f, &self));
    self.session->client_bytes = 8 * LT_MIB;
    assert_fails(f, run_client(f, &self), LT_ERROR_BUDGET, "too small");
    assert_true(lt_session_summary(self.session)->min_bytes > 8 * LT_MIB);
    assert_string_equal(lt_session_summary(self.session)->device, "cpu");
    lt_session_close(self.session);
}

static void a_targets_file_is_not_replaced(void **state) {
    scratch_file *f = *state;
    client self = open_client(f, 0);
    lt_binding target = {.declared = *lt_session_output(self.session, 0)};
    self.session->targets = &target;
    assert_ok(f, lt_bind_path(self.session, &target, f->path, &f->error));
    assert_fails(f, lt_prepare_path(self.session, f->path, &f->error), LT_ERROR_USAGE, "the target for 'y'");
    lt_session_close(self.session);
}

static const lt_kernel *find_no_map(lt_op_kind kind) {
    return kind == LT_OP_MAP ? NULL : lt_cpu_backend.find_kernel(kind);
}

static void a_missing_kernel_is_refused_with_the_name_of_its_layer(void **state) {
    scratch_file *f = *state;
    const lt_backend partial = {.name = "partial", .find_kernel = find_no_map};
    client self = open_client(f, 0);
    self.session->machine.backend = &partial;
    assert_fails(f, lt_session_run(self.session, NULL, &f->error), LT_ERROR_DATA,
                 "(Relu): the backend 'partial' has no kernel");
    assert_true(lt_session_multiply_add_limit(self.session) == 0);
    lt_session_close(self.session);
}

static void a_device_is_chosen_by_name(void **state) {
    scratch_file *f = *state;
    lt_session *session;
    char name[] = "cpu";
    assert_fails(f, try_open(f, (lt_session_options){.device = "abacus"}, &session), LT_ERROR_USAGE,
                 "no device 'abacus'");
    assert_ok(f, try_open(f, (lt_session_options){.device = name}, &session));
    name[0] = '?';
    assert_string_equal(lt_session_summary(session)->device, "cpu");
    assert_true(lt_session_multiply_add_limit(session) > 0);
    lt_session_close(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        file_test(a_client_runs_its_own_graph_within_the_promise_and_plans_once),
        file_test(a_clients_own_bytes_count_towards_the_budget),
        file_test(a_targets_file_is_not_replaced),
        file_test(a_missing_kernel_is_refused_with_the_name_of_its_layer),
        file_test(a_device_is_chosen_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

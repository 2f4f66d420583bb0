/* What the phases of a model compute, carry and let go. */
#include "ops/conv/conv.h"
#include "passes/lowering/phases.h"
#include "support/onnx_writer.h"

typedef struct walk {
    scratch_file *f;
    lt_model *model;
    lt_phases *lowering;
    lt_phase phase;
    int ports;
    int64_t carried[64]; /* bytes, by slot */
} walk;

/* Every model here takes "x" and "mask", and has the convolution weights "wide" and "narrow". */
#define X_BYTES (4 * 16 * 16 * 4)

static onnx_writer start_graph(void) {
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(1, 4, 16, 16));
    put_input(&w, "mask", ONNX_BOOL, DIMS(10));
    put_weight(&w, "wide", DIMS(64, 4, 1, 1));
    put_weight(&w, "narrow", DIMS(1, 64, 1, 1));
    put_output(&w, "y");
    return w;
}

static walk start_walk(scratch_file *f, onnx_writer *w) {
    walk k = {.f = f};
    assert_int_equal(open_written_model(w, f, &k.model), LT_OK);
    k.ports = lt_port_count(k.model);
    const lt_given given[] = {{.dtype = LT_F32, .shape = *DIMS(1, 4, 16, 16)}, {.dtype = LT_BOOL, .shape = *DIMS(10)}};
    assert_int_equal(lt_phases_start(&(lt_processing){.model = k.model}, given, false, &f->heap, &k.lowering, NULL),
                     LT_OK);
    return k;
}

static void end_walk(walk *k) {
    lt_phases_end(k->lowering);
    lt_model_close(k->model);
}

/* Returns the bytes carried past the phase, and checks that it reads only what is there. */
static int64_t next_phase(walk *k) {
    if (lt_phases_next(k->lowering, &k->phase, &k->f->error) != LT_OK)
        fail_msg("%s", k->f->error.message);
    for (int i = 0; i < k->phase.graph->node_count; i++) {
        const lt_source *source = lt_node_source(k->phase.graph->nodes[i]);
        assert_true(!source || source->port.slot < 2 || k->carried[source->port.slot] > 0);
    }
    for (const lt_phase_result *p = k->phase.results; p < k->phase.results + k->phase.result_count; p++)
        if (p->slot >= k->ports && !p->readback)
            k->carried[p->slot] = lt_shape_elements(&p->shape) * lt_dtype_bytes(p->dtype);
    for (int i = 0; i < k->phase.retired_count; i++)
        k->carried[k->phase.retired[i]] = 0;
    int64_t bytes = 0;
    for (int slot = 0; slot < LT_COUNT(k->carried); slot++)
        bytes += k->carried[slot];
    assert_true(!k->phase.last || bytes == 0);
    return bytes;
}

/* Gives every readback the same values, and returns how many there are. */
static int supply_all(walk *k, const void *values) {
    int count = 0;
    for (const lt_phase_result *p = k->phase.results; p < k->phase.results + k->phase.result_count; p++)
        if (p->readback && ++count)
            assert_int_equal(lt_phases_supply(k->lowering, p->slot, values, NULL), LT_OK);
    return count;
}

static int convolutions(const walk *k) {
    int count = 0;
    for (int i = 0; i < k->phase.graph->node_count; i++)
        count += k->phase.graph->nodes[i]->op == &lt_op_conv;
    return count;
}

static void assert_gives(const walk *k, int output, const lt_shape *shape) {
    for (const lt_phase_result *p = k->phase.results; p < k->phase.results + k->phase.result_count; p++)
        if (p->slot == 2 + output && lt_shape_equal(&p->shape, shape))
            return;
    fail_msg("output %d is not given with shape %s", output, lt_shape_text(shape).text);
}

static void shape_arithmetic_needs_no_phase_and_leaves_no_nodes(void **state) {
    onnx_writer w = start_graph();
    put_int64s(&w, "factors", DIMS(2, 1, 1, 1));
    put_node(&w, "Conv", "x wide", "features");
    put_node(&w, "Shape", "features", "shape");
    put_node(&w, "Mul", "shape factors", "larger");
    put_node(&w, "ConstantOfShape", "larger", "y");
    walk k = start_walk(*state, &w);
    next_phase(&k);
    assert_true(k.phase.last && convolutions(&k) == 0 && k.phase.graph->node_count <= 3);
    assert_gives(&k, 0, DIMS(2, 64, 16, 16));
    end_walk(&k);
}

static void independent_counts_share_a_phase(void **state) {
    for (int answered = 0; answered < 2; answered++) {
        onnx_writer w = start_graph();
        put_node(&w, "NonZero", "mask", "y");
        put_node(&w, "NonZero", "x", "z");
        put_output(&w, "z");
        walk k = start_walk(*state, &w);
        assert_int_equal(next_phase(&k), X_BYTES / 4 + 10); /* the masks made of both inputs, and no positions */
        if (answered)
            assert_int_equal(supply_all(&k, &(int64_t){3}), 2);
        next_phase(&k);
        assert_true(k.phase.last);
        assert_gives(&k, 0, DIMS(1, answered ? 3 : 10));
        assert_gives(&k, 1, DIMS(4, answered ? 3 : X_BYTES / 4));
        end_walk(&k);
    }
}

/* Makes "y" from `late`, once a count that depends on `asked` is known. */
static void put_late_reader(onnx_writer *w, const char *asked, const char *late_and_indices) {
    put_node(w, "ReduceMax", asked, "largest");
    put_node(w, "NonZero", "largest", "indices");
    put_node(w, "Gather", late_and_indices, "y");
}

#define MASK_BYTES 1

static void what_no_question_needs_is_left_for_later(void **state) {
    onnx_writer w = start_graph();
    put_node(&w, "Conv", "x wide", "features");
    put_late_reader(&w, "x", "features indices");
    walk k = start_walk(*state, &w);
    assert_int_equal(next_phase(&k), MASK_BYTES);
    assert_int_equal(convolutions(&k), 0);
    next_phase(&k);
    assert_int_equal(convolutions(&k), 1);
    end_walk(&k);
}

static void what_shrinks_is_computed_early(void **state) {
    onnx_writer w = start_graph();
    put_node(&w, "Conv", "x wide", "features");
    put_node(&w, "Conv", "features narrow", "summary");
    put_late_reader(&w, "features", "summary indices");
    walk k = start_walk(*state, &w);
    assert_int_equal(next_phase(&k), X_BYTES / 4 + MASK_BYTES);
    assert_int_equal(convolutions(&k), 2);
    next_phase(&k);
    assert_int_equal(convolutions(&k), 0);
    end_walk(&k);
}

static void a_broadcast_is_carried_as_its_operand(void **state) {
    onnx_writer w = start_graph();
    put_int64s(&w, "shape", DIMS(100, 4, 16, 16));
    put_node(&w, "Exp", "x", "small");
    put_node(&w, "Expand", "small shape", "large");
    put_late_reader(&w, "large", "large indices");
    walk k = start_walk(*state, &w);
    assert_int_equal(next_phase(&k), X_BYTES + MASK_BYTES);
    next_phase(&k);
    end_walk(&k);
}

static void an_output_comes_once_and_as_early_as_it_can(void **state) {
    onnx_writer w = start_graph();
    put_node(&w, "Conv", "x wide", "features");
    put_output(&w, "features");
    put_node(&w, "Shape", "features", "shape");
    put_late_reader(&w, "features", "shape indices");
    walk k = start_walk(*state, &w);
    assert_int_equal(next_phase(&k), MASK_BYTES);
    assert_gives(&k, 1, DIMS(1, 64, 16, 16));
    next_phase(&k);
    assert_int_equal(k.phase.result_count, 1);
    end_walk(&k);
}

static void an_unanswered_condition_takes_both_branches(void **state) {
    for (int answer = -1; answer < 2; answer++) {
        onnx_writer w = start_graph();
        put_int64s(&w, "first", DIMS(0));
        put_node(&w, "Gather", "mask first", "condition");
        open_node(&w, "If", "condition", "y");
        open_subgraph(&w, "then_branch");
        put_node(&w, "Conv", "x wide", "features");
        put_output(&w, "features");
        close_subgraph(&w);
        open_subgraph(&w, "else_branch");
        put_output(&w, "x");
        walk k = start_walk(*state, &w);
        assert_int_equal(next_phase(&k), 1); /* the condition */
        if (answer >= 0)
            supply_all(&k, &(bool){answer});
        next_phase(&k);
        assert_int_equal(convolutions(&k), answer != 0);
        assert_gives(&k, 0, DIMS(1, answer ? 64 : 4, 16, 16));
        end_walk(&k);
    }
}

static void a_loops_questions_share_a_phase(void **state) {
    onnx_writer w = start_graph();
    put_int64s(&w, "count", DIMS(5));
    put_int64s(&w, "zero", DIMS(0));
    open_node(&w, "Loop", "count  zero", "y");
    open_subgraph(&w, "body");
    put_input(&w, "i", ONNX_INT64, DIMS(1));
    put_input(&w, "going", ONNX_BOOL, DIMS(1));
    put_input(&w, "sum", ONNX_INT64, DIMS(1));
    put_node(&w, "NonZero", "mask", "indices");
    put_node(&w, "Add", "sum indices", "next");
    put_output(&w, "going");
    put_output(&w, "next");
    walk k = start_walk(*state, &w);
    next_phase(&k);
    assert_int_equal(supply_all(&k, &(int64_t){7}), 5);
    next_phase(&k);
    assert_gives(&k, 0, DIMS(1, 7));
    end_walk(&k);
}

static void a_size_with_no_bound_is_named(void **state) {
    onnx_writer w = start_graph();
    put_node(&w, "ArgMax", "x", "best");
    put_node(&w, "ReduceMax", "best", "largest");
    put_int64s(&w, "flat", DIMS(1));
    put_node(&w, "Reshape", "largest flat", "size");
    put_node(&w, "ConstantOfShape", "size", "y");
    walk k = start_walk(*state, &w);
    next_phase(&k);
    assert_int_equal(lt_phases_supply(k.lowering, 0, &(int64_t){1}, NULL), LT_ERROR_USAGE);
    assert_file_refused(k.f, lt_phases_next(k.lowering, &k.phase, &k.f->error), "no bound");
    end_walk(&k);
}

static void layers_have_their_sizes(void **state) {
    onnx_writer w = start_graph();
    put_node(&w, "Conv", "features narrow", "y");
    put_node(&w, "Conv", "x wide", "features");
    walk k = start_walk(*state, &w);
    next_phase(&k);
    const lt_layer_size *sizes = lt_phases_layer_sizes(k.lowering);
    assert_true(sizes[0].output_bytes == X_BYTES / 4 && sizes[0].weight_bytes == 64 * 4);
    assert_true(sizes[1].output_bytes == X_BYTES * 16 && sizes[1].weight_bytes == 256 * 4);
    assert_int_equal(lt_phases_layerwise_peak(k.lowering), 10 + X_BYTES * 17 + 320 * 4);
    end_walk(&k);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        file_test(shape_arithmetic_needs_no_phase_and_leaves_no_nodes),
        file_test(independent_counts_share_a_phase),
        file_test(what_no_question_needs_is_left_for_later),
        file_test(what_shrinks_is_computed_early),
        file_test(a_broadcast_is_carried_as_its_operand),
        file_test(an_output_comes_once_and_as_early_as_it_can),
        file_test(an_unanswered_condition_takes_both_branches),
        file_test(a_loops_questions_share_a_phase),
        file_test(a_size_with_no_bound_is_named),
        file_test(layers_have_their_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

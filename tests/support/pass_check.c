#include "support/pass_check.h"

#include <math.h>
#include <stdlib.h>

#include "passes/rewrite.h"
#include "support/naive.h"

#define MAX_SLOTS 32

/* The tolerance is relative to the largest element. The naive evaluator does not round, but folded constants are
 * rounded to float32. */
#define TOLERANCE 2e-5

int bench_setup(void **state) {
    bench *b = *state = calloc(1, sizeof *b);
    if (!b)
        return -1;
    b->weights.heap = &b->heap;
    lt_graph_init(&b->graph, &b->heap);
    lt_graph_init(&b->result, &b->heap);
    b->net = (network){.graph = &b->graph, .random = &b->random, .weights = &b->weights};
    return 0;
}

void bench_clear(bench *b) {
    lt_graph_release(&b->result);
    lt_graph_release(&b->graph);
    lt_zone_release(&b->weights);
    b->net.slots = 0;
}

int bench_teardown(void **state) {
    bench *b = *state;
    bench_clear(b);
    int64_t left = b->heap.live;
    free(b);
    return left == 0 ? 0 : -1;
}

void optimise_checked(bench *b, lt_node *last) {
    lt_error error;
    layer_output(&b->net, last);
    if (lt_optimise(&b->graph, LT_PRECISION_OF_MODEL, &b->result, &error) != LT_OK)
        fail_msg("%s", error.message);
    assert_guarantees(&b->result);
    assert_same_results(&b->graph, &b->result, &b->random);
}

static void draw_inputs(const lt_graph *graph, rng *random, lt_zone *zone, const double **slots) {
    for (int id = 0; id < graph->node_count; id++) {
        const lt_source *source = lt_node_source(graph->nodes[id]);
        if (!source || source->port.slot == LT_NO_SLOT)
            continue;
        double *values = LT_NEW(zone, double, lt_shape_elements(&source->shape));
        assert_true(values && source->port.slot < MAX_SLOTS);
        for (int64_t i = 0; i < lt_shape_elements(&source->shape); i++)
            values[i] = (float)random_real(random, -1, 1);
        slots[source->port.slot] = values;
    }
}

static void assert_close(const double *expected, const double *actual, int64_t count) {
    double largest = 1;
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(expected[i]));
    for (int64_t i = 0; i < count; i++)
        if (!(fabs(actual[i] - expected[i]) <= TOLERANCE * largest))
            fail_msg("element %lld is %.9g, not %.9g", (long long)i, actual[i], expected[i]);
}

void assert_same_results(const lt_graph *before, const lt_graph *after, rng *random) {
    lt_zone zone = {.heap = before->zone.heap};
    const double *slots[MAX_SLOTS] = {0};
    draw_inputs(before, random, &zone, slots);
    assert_int_equal(after->output_count, before->output_count);
    for (int i = 0; i < before->output_count; i++) {
        const lt_node *old = before->outputs[i].node, *new = after->outputs[i].node;
        assert_int_equal(after->outputs[i].port.slot, before->outputs[i].port.slot);
        assert_int_equal(new->dtype, old->dtype);
        assert_string_equal(lt_shape_text(&new->shape).text, lt_shape_text(&old->shape).text);
        assert_close(naive_evaluate(before, old, slots, &zone), naive_evaluate(after, new, slots, &zone),
                     lt_shape_elements(&old->shape));
    }
    lt_zone_release(&zone);
}

static bool is_private(const lt_node *node) {
    return node->op->packs ||
           (node->constant && !lt_node_source(node) && lt_node_bytes(node) > LT_SMALL_CONSTANT_BYTES);
}

void assert_guarantees(const lt_graph *graph) {
    lt_zone zone = {.heap = graph->zone.heap};
    int *last_reader = LT_NEW(&zone, int, graph->node_count);
    bool *is_output = LT_NEW(&zone, bool, graph->node_count);
    assert_true(last_reader && is_output);
    for (int i = 0; i < graph->output_count; i++) {
        const lt_node *node = graph->outputs[i].node;
        assert_false(lt_node_source(node) || is_output[node->id]);
        is_output[node->id] = true;
    }
    for (int id = 0; id < graph->node_count; id++) {
        for (int i = 0; i < graph->nodes[id]->input_count; i++) {
            const lt_node *input = graph->nodes[id]->inputs[i];
            assert_true(input->id < id && graph->nodes[input->id] == input);
            last_reader[input->id] = id;
        }
    }
    for (int id = 0; id < graph->node_count; id++) {
        assert_true(last_reader[id] > id || is_output[id]);
        for (int between = id + 1; between < last_reader[id] && is_private(graph->nodes[id]); between++)
            assert_true(is_private(graph->nodes[between]));
        assert_true(!graph->nodes[id]->op->packs || last_reader[id] == id + 1);
    }
    lt_zone_release(&zone);
}

int count_ops(const lt_graph *graph, const lt_op *op) {
    int count = 0;
    for (int id = 0; id < graph->node_count; id++)
        count += graph->nodes[id]->op == op && !graph->nodes[id]->constant;
    return count;
}

int count_computed(const lt_graph *graph) {
    int count = 0;
    for (int id = 0; id < graph->node_count; id++)
        count += !graph->nodes[id]->constant && !lt_node_source(graph->nodes[id]);
    return count;
}

const lt_node *nth_op(const lt_graph *graph, const lt_op *op, int index) {
    for (int id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->op == op && !graph->nodes[id]->constant && index-- == 0)
            return graph->nodes[id];
    fail_msg("there are too few nodes of %s", op->name);
    return NULL;
}

static bool is_read_from(const lt_graph *graph, const lt_node *node, int first) {
    for (int id = first; id < graph->node_count; id++)
        for (int i = 0; i < graph->nodes[id]->input_count; i++)
            if (graph->nodes[id]->inputs[i] == node)
                return true;
    return false;
}

int64_t live_bytes_before(const lt_graph *graph, int id) {
    int64_t bytes = 0;
    for (int earlier = 0; earlier < id; earlier++) {
        const lt_node *node = graph->nodes[earlier];
        if (!node->constant && !node->op->packs && !lt_node_source(node) && is_read_from(graph, node, id))
            bytes += lt_node_bytes(node);
    }
    return bytes;
}

int64_t peak_live_bytes(const lt_graph *graph) {
    int64_t peak = 0;
    for (int id = 0; id < graph->node_count; id++)
        peak = lt_max(peak, live_bytes_before(graph, id));
    return peak;
}

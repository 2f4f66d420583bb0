#include "support/fixture.h"

#include <string.h>

#include "backends/cpu/evaluate.h"
#include "support/checked_device.h"
#include "support/naive.h"

int fixture_setup(void **state) {
    fixture *f = test_calloc(1, sizeof *f);
    lt_graph_init(&f->graph, &f->heap);
    *state = f;
    return 0;
}

int fixture_teardown(void **state) {
    fixture *f = *state;
    lt_graph_release(&f->graph);
    int leaked = f->heap.live != 0;
    test_free(f);
    return leaked;
}

static void assert_data_error(const lt_error *error, const char *words) {
    assert_int_equal(error->status, LT_ERROR_DATA);
    if (!strstr(error->message, words))
        fail_msg("\"%s\" does not say \"%s\"", error->message, words);
}

void assert_not_built(lt_graph *graph, const lt_node *node, const char *words) {
    assert_null(node);
    assert_data_error(&graph->error, words);
    graph->error.status = LT_OK;
}

static lt_status evaluate(lt_graph *graph, const lt_node *node, void **elements, lt_error *error) {
    return device_under_test ? device_under_test->evaluate(node, &graph->zone, elements, error)
                             : lt_evaluate(graph, node, LT_MIB, &graph->zone, elements, error);
}

void assert_elements(lt_graph *graph, const lt_node *node, const double *expected, int64_t count) {
    void *elements = NULL;
    if (!node || evaluate(graph, node, &elements, &graph->error) != LT_OK) {
        fail_msg("%s", graph->error.message);
        return;
    }
    assert_int_equal(lt_shape_elements(&node->shape), count);
    for (int64_t i = 0; i < count; i++)
        if (naive_load(node->dtype, elements, i) != expected[i])
            fail_msg("element %lld is %g, not %g", (long long)i, naive_load(node->dtype, elements, i), expected[i]);
}

void assert_run_fails(lt_graph *graph, const lt_node *node, const char *words) {
    void *elements;
    lt_error error = {0};
    assert_non_null(node);
    assert_int_equal(evaluate(graph, node, &elements, &error), LT_ERROR_DATA);
    assert_data_error(&error, words);
}

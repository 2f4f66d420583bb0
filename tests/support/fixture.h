/* A graph and a random generator for one cmocka test. List the test as `graph_test(name)`, and start it with `fixture
 * *f = *state`. */
#ifndef LT_TESTS_FIXTURE_H
#define LT_TESTS_FIXTURE_H

#include "graph/graph.h"
#include "support/testing.h"

typedef struct fixture {
    lt_heap heap;
    lt_graph graph;
    rng random;
} fixture;

int fixture_setup(void **state);

/* Fails if anything is left on the heap. */
int fixture_teardown(void **state);

#define graph_test(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)

/* Asserts that building `node` failed with a message that holds `words`, and clears the failure. */
void assert_not_built(lt_graph *graph, const lt_node *node, const char *words);

/* Asserts that the library computes exactly these elements for the constant `node`. */
void assert_elements(lt_graph *graph, const lt_node *node, const double *expected, int64_t count);

#define VALUES(...) ((const double[]){__VA_ARGS__})
#define assert_values(graph, node, ...) assert_elements(graph, node, VALUES(__VA_ARGS__), LT_COUNT(VALUES(__VA_ARGS__)))

/* Asserts that computing the constant `node` fails on its data, with a message that holds `words`. */
void assert_run_fails(lt_graph *graph, const lt_node *node, const char *words);

#endif

/* What the tests of the passes share. List a test as `pass_test(name)`, and take `bench *b = *state`. */
#ifndef LT_TESTS_PASS_CHECK_H
#define LT_TESTS_PASS_CHECK_H

#include "passes/optimise.h"
#include "support/layers.h"

typedef struct bench {
    lt_heap heap;
    lt_zone weights;
    lt_graph graph, result;
    rng random;
    network net; /* This adds layers to `graph`. */
} bench;

int bench_setup(void **state);

/* Fails if anything is left on the heap. */
int bench_teardown(void **state);

#define pass_test(test) cmocka_unit_test_setup_teardown(test, bench_setup, bench_teardown)

/* Empties both graphs, for the next case. */
void bench_clear(bench *b);

/* Makes `last` the final output, optimises `graph` into `result`, and asserts that this keeps the results and gives
 * the guarantees of lt_optimise. */
void optimise_checked(bench *b, lt_node *last);

/* Asserts that the two graphs give the same naive results on random inputs. */
void assert_same_results(const lt_graph *before, const lt_graph *after, rng *random);
void assert_guarantees(const lt_graph *graph);

/* These count only the nodes that depend on an input. */
int count_ops(const lt_graph *graph, const lt_op *op);
int count_computed(const lt_graph *graph);

/* Returns the `index`th of the nodes that count_ops counts. */
const lt_node *nth_op(const lt_graph *graph, const lt_op *op, int index);

/* The most bytes of computed tensors that are live between two nodes. */
int64_t peak_live_bytes(const lt_graph *graph);

/* The bytes of computed tensors that are live just before the node with this id. */
int64_t live_bytes_before(const lt_graph *graph, int id);

#endif

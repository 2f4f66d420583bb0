/* The one test for every primitive: any region of it equals that region of the naive result.
 *
 *     lt_heap heap = {0};
 *     lt_graph graph;
 *     lt_graph_init(&graph, &heap);
 *     lt_node *x = random_literal(&graph, &random, LT_F32, SHAPE(3, 40), -1, 1);
 *     check_regions(&graph, lt_cumulative_sum(&graph, x, 1), &random, (check_options){.absolute = 1e-5});
 *     lt_graph_release(&graph);
 */
#ifndef LT_TESTS_REGION_CHECK_H
#define LT_TESTS_REGION_CHECK_H

#include "support/literals.h"
#include "support/naive.h"

typedef struct check_options {
    /* An element may be off by absolute + relative * |expected|. If both are 0, it must equal the expected value after
     * rounding to its type. */
    double absolute, relative;
    const double *sizes;    /* NULL, or a factor for each element that scales `absolute`. */
    const double *expected; /* NULL, or the elements of a primitive that has no naive version. */
    int regions;            /* The number of random regions for each algorithm and instruction set. 0 means a few. */
    bool halves;            /* If true, 16-bit operands are always tried too. */
    bool always_float32;    /* If true, they are never tried. Use it for values that 16 bits cannot hold. */
    /* If true, the bits may depend on the number of threads. Each result must still meet the bound. */
    bool rounds_by_threads;
} check_options;

/* Fails the test unless `node`, a constant, keeps the contract of graph/op.h: with every algorithm that applies, every
 * instruction set of this machine (or LOWTIDE_ISA alone), and with the same bits on 1 and 3 threads. Its views hold
 * only what `needs` asks for, among gaps, rings and poison; summed and scanned axes are split; and `reorder` is tried.
 * Packing nodes among its inputs are run in the same way, and any other input is given its naive value. Now and then a
 * primitive that widens is also tried with its operands and its result in 16 bits. Adds nodes to the graph.
 *
 * Returns the CPU's algorithms that apply, a bit for each, even if it has checked a device (see checked_device.h). */
unsigned check_regions(lt_graph *graph, const lt_node *node, rng *random, check_options options);

#endif

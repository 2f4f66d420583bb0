/* A graph with inputs and naive results, on which any of its plans can be checked and run. */
#ifndef LT_TESTS_PLAN_TRIAL_H
#define LT_TESTS_PLAN_TRIAL_H

#include "plan/plan.h"
#include "support/random_graph.h"

typedef struct plan_trial {
    lt_heap heap;
    lt_zone zone;
    lt_graph lowered, optimised;
    random_inputs inputs;
    const double *const *input_values;
    double **expected; /* The naive result for each output. */
    /* If true, a run stops before the backward pass, and checks that the forward outputs are complete. */
    bool pauses;
    lt_precision precision;
    lt_machine machine;
    lt_threads *threads;
    lt_file *spill;
    uint64_t digest;       /* A hash of the bits of the latest run's outputs. */
    bool spills_to_memory; /* If true, runs spill to memory, as they would for a device, and not to the file. */

    /* Optional. It is called just before and just after each run that finds the plan's kept tensors in place. */
    void (*watch)(const lt_plan *plan, bool after);
} plan_trial;

/* Between these two calls, build `trial->lowered` and set `trial->inputs`. With `backward`, the graph also hands over
 * gradients for its weights and its first input. The loss is half the sum of the outputs' squares. */
void plan_trial_begin(plan_trial *trial, int threads);
void plan_trial_prepare(plan_trial *trial, rng *random, bool backward);

/* Like plan_trial_prepare, but without the naive results, so that plans cannot be verified. */
void plan_trial_optimise(plan_trial *trial, rng *random, bool backward);

/* Calls plan_trial_begin and plan_trial_prepare, and builds a random graph between them. */
void plan_trial_random(plan_trial *trial, rng *random, random_graph_options options, bool backward);

/* Optimises the graph again, for another precision, and with the passes of the machine's backend. */
void plan_trial_narrow(plan_trial *trial, lt_precision precision);

/* Asserts that the plan passes the checker and gives the naive results, in a cold run and in a warm one. The arena
 * starts full of NaN, and ports that are not in memory are reached through callbacks. */
void plan_trial_verify(plan_trial *trial, const lt_plan *plan);

/* Fails if anything is left on the heap. */
void plan_trial_end(plan_trial *trial);

#endif

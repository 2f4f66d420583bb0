/* Plans with random cuts, schedules and policies, for the trial's machine. */
#ifndef LT_TESTS_RANDOM_PLAN_H
#define LT_TESTS_RANDOM_PLAN_H

#include "support/plan_trial.h"
#include "support/random_moves.h"

/* `residences` may be NULL. */
lt_plan *random_plan(plan_trial *trial, const lt_graph *graph, const lt_residence *residences, rng *random);

/* A plan of the trial's optimised graph, which mostly spills some tensors or computes them again. */
lt_plan *random_plan_of_variant(plan_trial *trial, rng *random);

#endif

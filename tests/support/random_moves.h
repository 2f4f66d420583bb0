/* Random choices of what to spill and what to compute again. */
#ifndef LT_TESTS_RANDOM_MOVES_H
#define LT_TESTS_RANDOM_MOVES_H

#include "plan/residency/unroll.h"
#include "support/testing.h"

/* The choice lies in `zone`. It may make a move twice, and so take it back. */
lt_residency random_choice(const lt_graph *graph, const lt_machine *machine, rng *random, lt_zone *zone);

void unroll_at_random(const lt_graph *graph, const lt_machine *machine, rng *random, lt_unrolled *result);

#endif

#include "support/random_moves.h"

lt_residency random_choice(const lt_graph *graph, const lt_machine *machine, rng *random, lt_zone *zone) {
    lt_analysis analysis;
    lt_rounds *rounds = LT_NEW(zone, lt_rounds, 1);
    lt_round_options options = {.pauses = random_chance(random, 0.5), .duplicated = random_chance(random, 0.2)};
    assert_int_equal(lt_analyse(graph, machine, zone, &analysis, NULL), LT_OK);
    assert_int_equal(lt_find_rounds(&analysis, options, zone, rounds, NULL), LT_OK);

    int attempts = (int)random_int(random, 0, 3 * (int64_t)graph->node_count), count = 0;
    lt_move *moves = LT_NEW(zone, lt_move, attempts);
    while (attempts-- > 0) {
        int node = (int)random_int(random, 0, graph->node_count - 1);
        const lt_tensor_facts *facts = &rounds->tensors[node];
        int round = random_chance(random, 0.1) ? LT_SPILL_MOVE : (int)random_int(random, 1, rounds->count - 1);
        if (round == LT_SPILL_MOVE ? lt_may_spill(facts) : lt_may_drop(facts))
            moves[count++] = (lt_move){node, round};
    }
    return (lt_residency){rounds, moves, count};
}

void unroll_at_random(const lt_graph *graph, const lt_machine *machine, rng *random, lt_unrolled *result) {
    lt_zone zone = {.heap = graph->zone.heap};
    lt_residency choice = random_choice(graph, machine, random, &zone);
    assert_int_equal(lt_unroll(graph, &choice, result, NULL), LT_OK);
    lt_zone_release(&zone);
}

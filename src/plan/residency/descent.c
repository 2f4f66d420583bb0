/* The descent minimises log(time) + price * log(memory), so at a price of 0.5, 2% less memory is worth 1% more time.
 *
 * Memory is measured by a norm of the bytes that the rounds hold, and not by their peak. A move that relieves one of
 * several equal peaks then earns its share, and one that only shifts the peak to another round earns nothing. */
#include "plan/residency/descent.h"

#include <math.h>

#define FIRST_PRICE 0.01
#define LAST_PRICE 60
#define LAST_MODEST_PRICE 4
#define PRICE_STEP 1.35

/* Above this price, strips are worth their halos, and shrink the rings in proportion. */
#define STRIP_PRICE 1.0

/* States are compared with this share of their rings, whatever the price. */
#define STOP_RING_SHARE 0.25

/* The exponent of the norm. `raised` multiplies it out, since pow would be most of a descent's time. */
#define POWER 4

/* A drop makes later rounds read the tensor's operands. It is tried with up to this many of those dropped as well. */
#define LONGEST_CHAIN 128

/* A chain ends at operands that are this many times smaller than its first tensor. */
#define CHAIN_END_RATIO 8

/* A stop may cost this much more time than the one before. */
#define SLOWDOWN_STEP 1.08

/* A stop takes at most this share of the memory of the one before. The last may be closer. */
#define LEANER 0.85
#define LAST_LEANER 0.95

/* A state must take at most this share of the leanest so far, to replace it. */
#define NOTICEABLE 0.99

/* Taking a drop back seldom pays, so it is only tried at every so many prices. */
#define HOLDING_PERIOD 3

/* A stop is relaxed at these prices, so that the drops which cost the most for their bytes are taken back first. */
#define FIRST_RELAXING_PRICE 0.5
#define RELAXING_STEP 6
#define RELAXING_PASSES 4

/* A relaxed state must be this much faster than its stop. */
#define RELAXED_GAIN 1.04

#define LEAST_SPILL_BYTES (32 * LT_KIB)

/* A move must gain this much, which is well above the rounding of the objective. */
#define LEAST_GAIN 1e-7

typedef struct descender {
    const lt_descent_options *options;
    lt_descent *descent;
    lt_zone *zone;
    lt_lifetimes lifetimes;
    double price, objective;
    int pass;
    double first_ticks;
    double *bytes;        /* For each round. */
    double *slope_before; /* For each round, what one byte in all earlier rounds adds to log(memory). */
    lt_stop leanest;      /* The leanest state so far. */
    double stop_slowdown; /* The leanest state becomes a stop once the time passes this. */
    bool out_of_memory;
} descender;

/* ---- The objective ---- */

/* Fills in what each round takes, and returns the most. */
static double measure_rounds(const descender *d, double ring_share) {
    lt_round_bytes(&d->lifetimes, ring_share, d->bytes);
    double most = 0;
    for (int round = 0; round < d->lifetimes.rounds->count; round++) {
        d->bytes[round] += d->options->least_bytes;
        most = d->bytes[round] > most ? d->bytes[round] : most;
    }
    return most;
}

static double raised(double x) {
    return x * x * x * x;
}

/* The norm, raised to its exponent. */
static double sum_of_powers(const descender *d) {
    measure_rounds(d, fmin(1, STRIP_PRICE / d->price));
    double sum = 0;
    for (int round = 0; round < d->lifetimes.rounds->count; round++)
        sum += raised(d->bytes[round]);
    return sum;
}

static double slowdown(const descender *d) {
    return (double)d->lifetimes.ticks / d->first_ticks;
}

static bool is_within_limits(const descender *d) {
    return slowdown(d) <= d->options->most_slowdown && d->lifetimes.nodes <= d->options->most_nodes;
}

static double objective(const descender *d) {
    return is_within_limits(d) ? log(slowdown(d)) + d->price * log(sum_of_powers(d)) / POWER : INFINITY;
}

/* Sets the objective, and its slope. */
static void evaluate_state(descender *d) {
    d->objective = objective(d);
    double sum = sum_of_powers(d);
    for (int round = 0; round < d->lifetimes.rounds->count; round++) {
        double bytes = d->bytes[round];
        d->slope_before[round + 1] = d->slope_before[round] + raised(bytes) / bytes / sum;
    }
}

/* A generous bound on the seconds that it would be worth to free a copy of a tensor altogether. The slope alone would
 * understate a large step. */
static double worth_seconds(const descender *d, int node, lt_lifetime life) {
    const lt_lifetimes *l = &d->lifetimes;
    double bytes = lt_held_share(l, d->options->staging, &life) * (double)l->rounds->tensors[node].bytes;
    double gain = d->price * bytes * (d->slope_before[life.last + 1] - d->slope_before[life.first]);
    return POWER * gain * (double)l->ticks / l->ticks_per_second;
}

/* ---- Stops ---- */

static void add_stop(const descender *d, double leaner) {
    lt_descent *descent = d->descent;
    if (descent->stop_count > 0 && d->leanest.bytes > leaner * descent->stops[descent->stop_count - 1].bytes)
        return;
    descent->stop_count = (int)lt_min(descent->stop_count + 1, LT_MAX_STOPS);
    descent->stops[descent->stop_count - 1] = d->leanest;
}

static lt_stop present_state(const descender *d) {
    return (lt_stop){
        .move_count = d->descent->move_count, .slowdown = slowdown(d), .bytes = measure_rounds(d, STOP_RING_SHARE)};
}

static void measure_held(const descender *d, lt_stop *state) {
    lt_staging staging = d->options->staging == LT_LONG_STAGES ? LT_NARROW_STRIPS : d->options->staging;
    state->held_bytes = lt_most_held(&d->lifetimes, staging, d->bytes);
    state->least_bytes = d->options->overwrites ? lt_most_held_overwriting(&d->lifetimes, d->bytes) : INFINITY;
}

static void note_state(descender *d) {
    lt_stop now = present_state(d);
    if (now.move_count > 0 && now.bytes > NOTICEABLE * d->leanest.bytes)
        return;
    if (now.move_count > 0 && now.slowdown > d->stop_slowdown) {
        add_stop(d, LEANER);
        d->stop_slowdown = SLOWDOWN_STEP * d->descent->stops[d->descent->stop_count - 1].slowdown;
    }
    measure_held(d, &now);
    d->leanest = now;
}

/* ---- Moves ---- */

static void record(descender *d, lt_move move) {
    lt_descent *descent = d->descent;
    lt_move *grown = lt_zone_grow(d->zone, descent->moves, descent->move_count, &descent->move_capacity, sizeof move);
    d->out_of_memory |= !grown;
    if (d->out_of_memory)
        return;
    descent->moves = grown;
    descent->moves[descent->move_count++] = move;
}

static void make_move(descender *d, lt_move move) {
    record(d, move);
    lt_make_move(&d->lifetimes, move);
}

static void accept(descender *d, const lt_move *moves, int count) {
    for (int m = 0; m < count; m++)
        record(d, moves[m]);
    if (!d->out_of_memory)
        note_state(d);
}

/* A drop, and the further drops that it leads to. */
typedef struct chain {
    lt_move moves[LONGEST_CHAIN];
    int length;
    lt_prolonging frontier[LONGEST_CHAIN]; /* The copies that those have prolonged, apart from small ones. */
    int frontier_count;
} chain;

static int64_t bytes_of(const descender *d, lt_move move) {
    return d->lifetimes.rounds->tensors[move.node].bytes;
}

static void extend(descender *d, chain *c, lt_move move) {
    lt_make_move(&d->lifetimes, c->moves[c->length++] = move);
    for (int i = 0; i < d->lifetimes.prolonged_count && c->frontier_count < LONGEST_CHAIN; i++)
        if (CHAIN_END_RATIO * bytes_of(d, d->lifetimes.prolonged[i].drop) > bytes_of(d, c->moves[0]))
            c->frontier[c->frontier_count++] = d->lifetimes.prolonged[i];
}

/* A chain first goes back to the tensors that were held anyway, and then past those. The largest go first. */
static lt_prolonging take_next(const descender *d, chain *c) {
    lt_prolonging *best = c->frontier;
    for (lt_prolonging *other = best + 1; other < c->frontier + c->frontier_count; other++)
        if (other->was_held != best->was_held ? best->was_held : bytes_of(d, other->drop) > bytes_of(d, best->drop))
            best = other;
    lt_prolonging next = *best;
    *best = c->frontier[--c->frontier_count];
    return next;
}

/* Makes the move and a chain of further drops, for as long as they have cost less than `worth` seconds. Keeps the start
 * of the chain that pays best, if any does. */
static bool try_chain(descender *d, lt_move move, double worth) {
    lt_lifetimes *l = &d->lifetimes;
    chain c;
    c.length = c.frontier_count = 0;
    double best = d->objective - LEAST_GAIN, most_ticks = (double)l->ticks + worth * l->ticks_per_second;
    int kept = 0;
    lt_prolonging next = {.drop = move};
    for (bool ends = false; !ends;) {
        extend(d, &c, next.drop);
        ends = c.frontier_count == 0 || c.length == LONGEST_CHAIN || (double)l->ticks >= most_ticks ||
               !is_within_limits(d);
        next = ends ? next : take_next(d, &c);
        bool may_pay = ends || next.was_held || bytes_of(d, next.drop) < bytes_of(d, move);
        double now = may_pay ? objective(d) : INFINITY;
        kept = now < best ? c.length : kept;
        best = fmin(best, now);
    }
    while (c.length > kept)
        lt_make_move(l, c.moves[--c.length]);
    if (kept > 0) {
        evaluate_state(d);
        accept(d, c.moves, kept);
    }
    return kept > 0;
}

/* Where to drop a tensor between two rounds that read it. It matters once later moves add readers in between. */
static int best_round_to_drop(const descender *d, int after, int until) {
    const lt_round *rounds = d->lifetimes.rounds->items;
    const double *slope = d->slope_before;
    int best = until;
    for (int round = until - 1; round > after; round--) {
        bool by_wait = d->options->staging != LT_SHORT_STAGES && rounds[round].wait != rounds[best].wait;
        bool fuller = slope[round + 1] - slope[round - 1] > slope[best + 1] - slope[best - 1];
        if (by_wait ? rounds[round].wait > rounds[best].wait : fuller)
            best = round;
    }
    return best;
}

/* Tries a drop in each gap between two readers of one copy. Returns true after the first that pays. */
static bool try_drops(descender *d, int node, const lt_lifetime *life) {
    const lt_lifetimes *l = &d->lifetimes;
    const lt_tensor_facts *facts = &l->rounds->tensors[node];
    double worth = worth_seconds(d, node, *life) +
                   (1 + life->reads) * (double)(lt_is_spilled(l, node) ? facts->spill_seconds : facts->store_seconds);
    for (int after = life->first, until; after < life->last; after = until) {
        until = lt_next_read(l, node, after + 1);
        bool only_delays = lt_next_read(l, node, after) == until;
        if ((only_delays || facts->compute_seconds < worth) &&
            try_chain(d, (lt_move){node, best_round_to_drop(d, after, until)}, worth))
            return true;
    }
    return false;
}

/* A drop may have stopped paying, since the peak has moved or the operands have been dropped too. */
static void try_holding_again(descender *d, int node) {
    const lt_lifetimes *l = &d->lifetimes;
    for (int round = 0; (round = lt_next_drop(l, node, round + 1)) < l->rounds->count;)
        if (lt_next_read(l, node, round) < l->rounds->count)
            try_chain(d, (lt_move){node, round}, 0);
}

static void improve_tensor(descender *d, int node) {
    const lt_tensor_facts *facts = &d->lifetimes.rounds->tensors[node];
    if (lt_may_drop(facts)) {
        if (d->pass % HOLDING_PERIOD == 0)
            try_holding_again(d, node);
        for (lt_lifetime life = lt_no_lifetime; lt_next_lifetime(&d->lifetimes, node, &life);)
            if (try_drops(d, node, &life))
                life = lt_no_lifetime;
    }
    if (d->options->may_spill && lt_may_spill(facts) && facts->bytes > LEAST_SPILL_BYTES)
        try_chain(d, (lt_move){node, LT_SPILL_MOVE}, 0);
}

/* Drops a tensor before every later round that reads it. */
static void drop_throughout(descender *d, int node) {
    lt_lifetimes *l = &d->lifetimes;
    for (lt_lifetime life = lt_no_lifetime; !d->out_of_memory && lt_next_lifetime(l, node, &life);)
        if (life.reads > 0) {
            make_move(d, (lt_move){node, lt_next_read(l, node, life.first + 1)});
            life.last = life.first;
        }
}

/* A tensor can outlast every chain, where dropping it only prolongs others of its size in several rounds at once. So
 * the last states to be tried hold no tensor that is large beside the leanest state so far. */
static void try_holding_nothing(descender *d) {
    const lt_lifetimes *l = &d->lifetimes;
    for (int node = l->graph->node_count - 1; node >= 0 && is_within_limits(d); node--) {
        const lt_tensor_facts *facts = &l->rounds->tensors[node];
        if (lt_may_drop(facts) && !lt_is_spilled(l, node) && CHAIN_END_RATIO * (double)facts->bytes > d->leanest.bytes)
            drop_throughout(d, node);
    }
    if (!d->out_of_memory && is_within_limits(d))
        note_state(d);
}

static bool is_negligible(const descender *d) {
    return d->leanest.bytes < 2 * d->options->least_bytes;
}

/* ---- Relaxing ---- */

/* Takes back each drop that pays at the present price, and leaves the peak within `most_bytes`. */
static void hold_again(descender *d, double most_bytes) {
    lt_lifetimes *l = &d->lifetimes;
    d->objective = objective(d);
    for (int node = l->graph->node_count - 1; node >= 0; node--)
        for (int round = 0;
             lt_may_drop(&l->rounds->tensors[node]) && (round = lt_next_drop(l, node, round + 1)) < l->rounds->count;) {
            lt_move move = {node, round};
            lt_make_move(l, move);
            double now = objective(d);
            if (now < d->objective - LEAST_GAIN && measure_rounds(d, STOP_RING_SHARE) <= most_bytes) {
                d->objective = now;
                record(d, move);
            } else {
                lt_make_move(l, move);
            }
        }
}

/* The norm also rewards drops in rounds that are well below the peak, and a budget does not. So this goes back through
 * the stops, and lowers the price of memory at each. Its moves follow the descent's in the same list. */
static void relax_stops(descender *d) {
    lt_descent *descent = d->descent;
    int reached = descent->move_count;
    for (int s = descent->stop_count - 1; s > 0 && !d->out_of_memory; s--) {
        const lt_stop *stop = &descent->stops[s];
        while (reached > stop->move_count)
            make_move(d, descent->moves[--reached]);
        int first = descent->move_count;
        d->price = FIRST_RELAXING_PRICE;
        for (int pass = 0; pass < RELAXING_PASSES; pass++, d->price /= RELAXING_STEP)
            hold_again(d, stop->bytes);
        lt_stop relaxed = present_state(d);
        measure_held(d, &relaxed);
        if (relaxed.slowdown * RELAXED_GAIN < stop->slowdown)
            descent->relaxed[s] = relaxed;
        for (int m = descent->move_count - 1; m >= first; m--)
            make_move(d, descent->moves[m]);
    }
}

static lt_status descend(descender *d, lt_error *error) {
    const lt_lifetimes *l = &d->lifetimes;
    double last_price = d->options->modest ? LAST_MODEST_PRICE : LAST_PRICE;
    d->first_ticks = (double)l->ticks;
    note_state(d);
    for (d->price = FIRST_PRICE; d->price < last_price; d->price *= PRICE_STEP, d->pass++) {
        if (is_negligible(d))
            break;
        LT_TRY(lt_check_poll(&d->options->poll, error));
        evaluate_state(d);
        for (int node = l->graph->node_count - 1; node >= 0; node--)
            improve_tensor(d, node);
    }
    for (double before = INFINITY; d->leanest.bytes < before && !is_negligible(d);) {
        before = d->leanest.bytes;
        try_holding_nothing(d);
    }
    add_stop(d, LAST_LEANER);
    if (d->options->relaxes)
        relax_stops(d);
    return d->out_of_memory ? lt_out_of_memory(error) : LT_OK;
}

lt_status lt_descend(const lt_graph *graph, const lt_rounds *rounds, const lt_descent_options *options, lt_zone *zone,
                     lt_descent *descent, lt_error *error) {
    *descent = (lt_descent){0};
    lt_zone work = {.heap = zone->heap};
    descender d = {.options = options, .descent = descent, .zone = zone, .stop_slowdown = options->first_slowdown};
    d.bytes = LT_NEW(&work, double, (int64_t)(1 + LT_FREED_SIZES) * (rounds->count + 1));
    d.slope_before = LT_NEW(&work, double, rounds->count + 1);
    lt_status status = lt_lifetimes_make(graph, rounds, options->staging, &work, &d.lifetimes, error);
    if (status == LT_OK)
        status = d.bytes && d.slope_before ? descend(&d, error) : lt_out_of_memory(error);
    lt_zone_release(&work);
    return status;
}

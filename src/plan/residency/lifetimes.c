/* The rounds that compute a tensor follow from its drops and from the rounds that compute its readers. A move therefore
 * changes only the tensor and its ancestors, and is followed upwards until nothing changes. */
#include "plan/residency/lifetimes.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* A ring holds this many slices beyond the halos, since steps take several at a time. */
#define SPARE_SLICES 2

/* The time of all nodes together is this many ticks. */
#define TOTAL_TICKS 0x1p36

/* Each copy also costs this share of a mean node's time, for the steps and the planning that it adds. */
#define COPY_OVERHEAD 0.05

/* HOLDS has the copies that a later round reads. */
typedef enum round_set { READS, COPIES, HOLDS, DROPS, SETS } round_set;

struct lt_tensor_state {
    int first_reader, reader_count;
    bool spilled;
    bool stale; /* True if a reader has changed, and the tensor has yet to follow. */

    /* While a round's rings are worked out: how far the readers' windows reach ahead of the round's results, and where
     * the hindmost starts. `ahead` is 0 at all other times. */
    float ahead, behind;
};

struct lt_round_state {
    double ring_bytes;
    bool rings_known;

    /* The first and the last of the rounds that one sweep, and one stage, could span together with this one. */
    int sweep[2], stage[2];
    double lag_before; /* The sum of the earlier rounds' lags. */
};

static uint64_t *set_of(const lt_lifetimes *l, int node, round_set set) {
    return l->sets + ((int64_t)node * SETS + set) * l->words;
}

static void flip(uint64_t *set, int index) {
    set[(unsigned)index / 64] ^= UINT64_C(1) << (unsigned)index % 64;
}

static bool has(const uint64_t *set, int index) {
    return set[(unsigned)index / 64] >> (unsigned)index % 64 & 1;
}

static int next_in(const lt_lifetimes *l, const uint64_t *set, int round) {
    unsigned word = (unsigned)round / 64, bit = (unsigned)round % 64;
    uint64_t bits = set[word] >> bit << bit;
    while (!bits && ++word < (unsigned)l->words)
        bits = set[word];
    return bits ? (int)word * 64 + __builtin_ctzll(bits) : l->rounds->count;
}

int lt_next_read(const lt_lifetimes *lifetimes, int node, int round) {
    return next_in(lifetimes, set_of(lifetimes, node, READS), round);
}

int lt_next_copy(const lt_lifetimes *lifetimes, int node, int round) {
    return next_in(lifetimes, set_of(lifetimes, node, COPIES), round);
}

int lt_next_drop(const lt_lifetimes *lifetimes, int node, int round) {
    if (lifetimes->rounds->tensors[node].recurrence == LT_PRIVATE)
        return round;
    return next_in(lifetimes, set_of(lifetimes, node, DROPS), round);
}

bool lt_is_spilled(const lt_lifetimes *lifetimes, int node) {
    return lifetimes->tensors[node].spilled;
}

/* A tensor is computed in its own round unless it is dropped before anything reads it. An output counts as read there.
 */
bool lt_next_lifetime(const lt_lifetimes *lifetimes, int node, lt_lifetime *life) {
    int own = lifetimes->rounds->tensors[node].round, first = lt_next_read(lifetimes, node, life->last + 1);
    if (first == lifetimes->rounds->count)
        return false;
    if (own > life->last && lt_next_drop(lifetimes, node, own + 1) > first)
        first = own;
    *life = (lt_lifetime){first, first, 0};
    int end = (int)lt_min(lt_next_drop(lifetimes, node, first + 1), lifetimes->rounds->count);
    for (int round; life->last + 1 < end && (round = lt_next_read(lifetimes, node, life->last + 1)) < end;
         life->reads++)
        life->last = round;
    return true;
}

/* ---- The model ---- */

double lt_held_share(const lt_lifetimes *lifetimes, lt_staging staging, lt_lifetime *life) {
    const struct lt_round_state *first = &lifetimes->states[life->first], *last = &lifetimes->states[life->last];
    if (staging == LT_SHORT_STAGES)
        return 1;
    /* What a stage reads or leaves behind is whole for as long as the stage runs. So is a result that is handed over,
     * which is the only tensor that takes memory without a later reader. */
    bool stored = first->stage[0] != last->stage[0] || life->reads == 0;
    life->first = stored ? first->stage[0] : first->sweep[0];
    life->last = stored ? last->stage[1] : last->sweep[1];
    double ring = staging == LT_NARROW_STRIPS ? 0 : fmin(1, last->lag_before - first->lag_before);
    return stored ? 1 : (first->sweep[0] != last->sweep[0] ? 1 : ring) / (double)lifetimes->rounds->samples;
}

static bool is_held(const lt_tensor_facts *facts, const lt_lifetime *life) {
    return life->reads > 0 || (facts->handed && life->first == facts->round);
}

/* Adds one copy of a tensor to the totals, or with a sign of -1 takes it out. */
static void count_copy(lt_lifetimes *l, int node, lt_lifetime life, int sign) {
    const lt_tensor_facts *facts = &l->rounds->tensors[node];
    bool spilled = l->tensors[node].spilled, held = is_held(facts, &life);
    float transfers = held ? (float)(1 + lt_max(life.reads, 1)) : 0;
    float seconds = facts->compute_seconds + transfers * (spilled ? facts->spill_seconds : facts->store_seconds);
    l->ticks += sign * (int64_t)(seconds * l->ticks_per_second + COPY_OVERHEAD * TOTAL_TICKS / l->graph->node_count);
    l->nodes += sign * facts->nodes;
    flip(l->members + (int64_t)life.first * l->member_words, node);
    l->states[life.first].rings_known = false;
    if (!held || spilled)
        return;
    int64_t kib = sign * (int64_t)(lt_held_share(l, l->staging, &life) * (double)facts->bytes / LT_KIB);
    l->changes[life.first] += kib;
    l->changes[life.last + 1] -= kib;
}

static void count_tensor(lt_lifetimes *l, int node, int sign) {
    for (lt_lifetime life = lt_no_lifetime; lt_next_lifetime(l, node, &life);)
        count_copy(l, node, life, sign);
}

/* Finds a size among those that a round frees, and strikes it out. */
static bool take_freed(double *freed, double bytes) {
    for (int i = 0; i < LT_FREED_SIZES; i++)
        if (freed[i] == bytes) {
            freed[i] = 0;
            return true;
        }
    return false;
}

/* Keeps the largest sizes. */
static void add_freed(double *freed, double bytes) {
    for (int i = 0; i < LT_FREED_SIZES; i++) {
        double smaller = fmin(freed[i], bytes);
        freed[i] = fmax(freed[i], bytes);
        bytes = smaller;
    }
}

/* `freed` is NULL, or has for each round the sizes of the tensors whose memory new ones may take. */
static double most_held(const lt_lifetimes *lifetimes, lt_staging staging, double *changes, double *freed) {
    const lt_rounds *rounds = lifetimes->rounds;
    memset(changes, 0, (size_t)(rounds->count + 1) * sizeof *changes);
    for (int node = 0; node < lifetimes->graph->node_count; node++) {
        const lt_tensor_facts *facts = &rounds->tensors[node];
        if (facts->inert || lifetimes->tensors[node].spilled)
            continue;
        for (lt_lifetime life = lt_no_lifetime; lt_next_lifetime(lifetimes, node, &life);) {
            lt_lifetime reach = life;
            double bytes = is_held(facts, &life) ? lt_held_share(lifetimes, staging, &reach) * (double)facts->bytes : 0;
            reach.first += freed && take_freed(freed + (int64_t)reach.first * LT_FREED_SIZES, bytes);
            changes[reach.first] += bytes;
            changes[reach.last + 1] -= bytes;
        }
    }
    double held = 0, most = 0;
    for (int round = 0; round < rounds->count; round++)
        most = fmax(most, held += changes[round]);
    return most;
}

double lt_most_held(const lt_lifetimes *lifetimes, lt_staging staging, double *scratch) {
    return most_held(lifetimes, staging, scratch, NULL);
}

double lt_most_held_overwriting(const lt_lifetimes *lifetimes, double *scratch) {
    const lt_rounds *rounds = lifetimes->rounds;
    double *freed = memset(scratch + rounds->count + 1, 0, (size_t)rounds->count * LT_FREED_SIZES * sizeof *scratch);
    for (int node = 0; node < lifetimes->graph->node_count; node++) {
        const lt_tensor_facts *facts = &rounds->tensors[node];
        bool stored = !facts->inert && !lifetimes->tensors[node].spilled;
        for (lt_lifetime life = lt_no_lifetime; stored && lt_next_lifetime(lifetimes, node, &life);)
            add_freed(freed + (int64_t)life.last * LT_FREED_SIZES, life.reads > 0 ? (double)facts->bytes : 0);
    }
    return most_held(lifetimes, LT_SHORT_STAGES, scratch, freed);
}

/* Passes a node's window on to its operands in the round, and returns the bytes of its own ring. */
static double ring_of(const lt_lifetimes *l, int id, int round) {
    const lt_node *node = l->graph->nodes[id];
    const lt_tensor_facts *facts = &l->rounds->tensors[id];
    struct lt_tensor_state *tensor = &l->tensors[id];
    float ahead = tensor->ahead;
    tensor->ahead = 0;
    for (int i = 0; i < node->input_count; i++) {
        int input = node->inputs[i]->id;
        struct lt_tensor_state *operand = &l->tensors[input];
        if (!has(l->members + (int64_t)round * l->member_words, input))
            continue;
        operand->behind = operand->ahead > 0 && operand->behind < ahead ? operand->behind : ahead;
        float reach = ahead + facts->lags[i] + FLT_EPSILON;
        operand->ahead = reach > operand->ahead ? reach : operand->ahead;
    }
    if (facts->recurrence != LT_STREAMED || (!tensor->spilled && has(set_of(l, id, HOLDS), round)))
        return 0;
    float share = (ahead > 0 ? ahead - tensor->behind : 0) + SPARE_SLICES * facts->slice;
    return (double)facts->bytes * (share < 1 ? share : 1);
}

static double ring_bytes(const lt_lifetimes *lifetimes, int round) {
    struct lt_round_state *state = &lifetimes->states[round];
    if (state->rings_known)
        return state->ring_bytes;
    const uint64_t *members = lifetimes->members + (int64_t)round * lifetimes->member_words;
    state->ring_bytes = 0;
    for (int word = lifetimes->member_words - 1; word >= 0; word--)
        for (uint64_t bits = members[word]; bits;) {
            int bit = 63 - __builtin_clzll(bits);
            state->ring_bytes += ring_of(lifetimes, word * 64 + bit, round) / (double)lifetimes->rounds->samples;
            flip(&bits, bit);
        }
    state->rings_known = true;
    return state->ring_bytes;
}

void lt_round_bytes(const lt_lifetimes *lifetimes, double ring_share, double *bytes) {
    int64_t kib = 0;
    for (int round = 0; round < lifetimes->rounds->count; round++) {
        kib += lifetimes->changes[round];
        bytes[round] = (double)kib * LT_KIB + ring_share * ring_bytes(lifetimes, round);
    }
}

/* ---- Moves ---- */

static void gather_reads(const lt_lifetimes *l, int node, uint64_t *reads) {
    const lt_tensor_facts *facts = &l->rounds->tensors[node];
    const struct lt_tensor_state *tensor = &l->tensors[node];
    for (int word = 0; word < l->words; word++) {
        reads[word] = 0;
        for (int r = 0; r < tensor->reader_count; r++)
            reads[word] |= set_of(l, l->readers[tensor->first_reader + r], COPIES)[word];
    }
    if (facts->output && !has(reads, facts->round))
        flip(reads, facts->round);
    if (facts->until_end && !has(reads, l->rounds->count - 1))
        flip(reads, l->rounds->count - 1);
}

/* Exchanges two sets, and returns true if they differ. */
static bool exchange(const lt_lifetimes *l, uint64_t *a, uint64_t *b) {
    uint64_t difference = 0;
    for (int word = 0; word < l->words; word++) {
        uint64_t bits = a[word] ^ b[word];
        a[word] ^= bits;
        b[word] ^= bits;
        difference |= bits;
    }
    return difference != 0;
}

/* A new reader prolongs a copy if it comes after all the others, or before them. `round` is the one to drop the tensor
 * before, if that would do. */
static void note_prolonging(lt_lifetimes *l, int node, const lt_lifetime *life, int round) {
    const uint64_t *earlier_reads = set_of(l, l->graph->node_count, READS);
    bool new_first = has(set_of(l, node, READS), life->first) && !has(earlier_reads, life->first);
    bool new_last = !has(earlier_reads, life->last);
    bool noted = l->prolonged_count > 0 && l->prolonged[l->prolonged_count - 1].drop.node == node;
    if (noted || (!new_first && !new_last))
        return;
    bool suits = life->first < round && round <= life->last && lt_next_read(l, node, round) == life->last;
    int drop = !new_last ? life->first + 1 : suits ? round : life->last;
    l->prolonged[l->prolonged_count++] = (lt_prolonging){{node, drop}, life->reads > 1};
}

/* Counts a tensor's copies anew. Returns true if the set of rounds that compute it has changed. With a `round`, notes
 * whether the tensor has been prolonged. */
static bool recount(lt_lifetimes *l, int node, int round) {
    uint64_t *copies = set_of(l, l->graph->node_count, COPIES), *holds = set_of(l, node, HOLDS);
    for (int word = 0; word < l->words; word++)
        copies[word] = holds[word] = 0;
    for (lt_lifetime life = lt_no_lifetime; lt_next_lifetime(l, node, &life);) {
        count_copy(l, node, life, 1);
        flip(copies, life.first);
        if (life.reads > 0)
            flip(holds, life.first);
        if (life.reads > 0 && round > 0 && lt_may_drop(&l->rounds->tensors[node]))
            note_prolonging(l, node, &life, round);
    }
    return exchange(l, set_of(l, node, COPIES), copies);
}

/* Returns the number of operands that have become stale. */
static int mark_operands(const lt_lifetimes *l, int id) {
    const lt_node *node = l->graph->nodes[id];
    int count = 0;
    for (int i = 0; i < node->input_count; i++) {
        int operand = node->inputs[i]->id;
        if (l->rounds->tensors[operand].inert || l->tensors[operand].stale)
            continue;
        l->tensors[operand].stale = true;
        count++;
    }
    return count;
}

/* Returns true if the tensor's operands have to follow in turn. */
static bool follow_readers(lt_lifetimes *l, int node, int round) {
    uint64_t *reads = set_of(l, l->graph->node_count, READS);
    gather_reads(l, node, reads);
    if (memcmp(reads, set_of(l, node, READS), (size_t)l->words * sizeof *reads) == 0)
        return false;
    count_tensor(l, node, -1);
    exchange(l, set_of(l, node, READS), reads);
    return recount(l, node, round);
}

void lt_make_move(lt_lifetimes *lifetimes, lt_move move) {
    lt_lifetimes *l = lifetimes;
    count_tensor(l, move.node, -1);
    if (move.round == LT_SPILL_MOVE)
        l->tensors[move.node].spilled ^= true;
    else
        flip(set_of(l, move.node, DROPS), move.round);
    l->prolonged_count = 0;
    int stale = recount(l, move.node, 0) ? mark_operands(l, move.node) : 0;
    for (int id = move.node - 1; stale > 0; id--)
        if (l->tensors[id].stale) {
            l->tensors[id].stale = false;
            stale += (follow_readers(l, id, move.round) ? mark_operands(l, id) : 0) - 1;
        }
}

int lt_settle_inert(const lt_lifetimes *lifetimes) {
    int count = 0;
    for (int id = lifetimes->graph->node_count - 1; id >= 0; id--) {
        uint64_t *copies = set_of(lifetimes, id, COPIES);
        gather_reads(lifetimes, id, set_of(lifetimes, id, READS));
        memset(copies, 0, (size_t)lifetimes->words * sizeof *copies);
        for (lt_lifetime life = lt_no_lifetime; lt_next_lifetime(lifetimes, id, &life); count++)
            flip(copies, life.first);
    }
    return count;
}

/* ---- Setting up ---- */

static void find_reaches(const lt_lifetimes *l) {
    const lt_round *rounds = l->rounds->items;
    struct lt_round_state *states = l->states;
    for (int r = 1; r < l->rounds->count; r++) {
        states[r].sweep[0] = rounds[r].wait >= LT_WAITS_FOR_SAMPLE ? r : states[r - 1].sweep[0];
        states[r].stage[0] = rounds[r].wait >= LT_WAITS_FOR_BATCH ? r : states[r - 1].stage[0];
        states[r].lag_before = states[r - 1].lag_before + rounds[r - 1].lag;
    }
    for (int last = l->rounds->count - 1, r = last; r >= 0; r--) {
        states[r].sweep[1] = r == last || states[r + 1].sweep[0] > r ? r : states[r + 1].sweep[1];
        states[r].stage[1] = r == last || states[r + 1].stage[0] > r ? r : states[r + 1].stage[1];
    }
}

static bool list_readers(lt_lifetimes *l, lt_zone *zone) {
    lt_node *const *nodes = l->graph->nodes;
    int edges = 0;
    for (int id = 0; id < l->graph->node_count; id++)
        for (int i = 0; i < nodes[id]->input_count; i++)
            l->tensors[nodes[id]->inputs[i]->id].reader_count++;
    for (int id = 0; id < l->graph->node_count; id++) {
        l->tensors[id].first_reader = edges;
        edges += l->tensors[id].reader_count;
        l->tensors[id].reader_count = 0;
    }
    l->readers = LT_NEW(zone, int, edges);
    for (int id = 0; l->readers && id < l->graph->node_count; id++)
        for (int i = 0; i < nodes[id]->input_count; i++) {
            struct lt_tensor_state *operand = &l->tensors[nodes[id]->inputs[i]->id];
            l->readers[operand->first_reader + operand->reader_count++] = id;
        }
    return l->readers != NULL;
}

lt_status lt_lifetimes_make(const lt_graph *graph, const lt_rounds *rounds, lt_staging staging, lt_zone *zone,
                            lt_lifetimes *lifetimes, lt_error *error) {
    lt_lifetimes *l = lifetimes;
    *l = (lt_lifetimes){.graph = graph, .rounds = rounds, .staging = staging, .words = rounds->count / 64 + 1};
    l->tensors = LT_NEW(zone, struct lt_tensor_state, graph->node_count);
    l->states = LT_NEW(zone, struct lt_round_state, rounds->count);
    l->sets = LT_NEW(zone, uint64_t, (int64_t)(graph->node_count + 1) * SETS * l->words); /* The last are scratch. */
    l->member_words = (int)lt_ceil_div(graph->node_count, 64);
    l->members = LT_NEW(zone, uint64_t, (int64_t)rounds->count * l->member_words);
    l->prolonged = LT_NEW(zone, lt_prolonging, graph->node_count);
    l->changes = LT_NEW(zone, int64_t, rounds->count + 1);
    if (!l->tensors || !l->states || !l->sets || !l->members || !l->prolonged || !l->changes || !list_readers(l, zone))
        return lt_out_of_memory(error);
    find_reaches(l);
    double seconds = 1e-9;
    for (int id = 0; id < graph->node_count; id++)
        seconds += rounds->tensors[id].inert ? 0 : rounds->tensors[id].compute_seconds;
    l->ticks_per_second = TOTAL_TICKS / seconds;
    l->ticks = 1;
    lt_settle_inert(l);
    for (int id = 0; id < graph->node_count; id++)
        if (!rounds->tensors[id].inert)
            recount(l, id, 0);
        else
            l->nodes += rounds->tensors[id].recurrence != LT_PRIVATE;
    return LT_OK;
}

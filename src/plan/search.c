#include "plan/search.h"

#include <math.h>

/* A stage gains nothing by spanning a cut that holds this little, and this small a share of the arena. */
#define CHEAP_CUT_BYTES 0.5e6
#define CHEAP_CUT_SHARE (1.0 / 16)

/* A schedule that takes this many times its nodes' best time is not worth making finer. */
#define HOPELESS_SLOWDOWN 12

/* The best way found to a cut, at one level. */
struct lt_arrival {
    float seconds;
    int from;
    lt_schedule schedule;
};

typedef struct cut_facts {
    double stored_bytes;   /* in the arena */
    double crossing_bytes; /* in the spill file too */
    double ideal_seconds;  /* of all that comes before it */
} cut_facts;

typedef struct searcher {
    lt_search *search;
    const lt_search_terms *terms;
    lt_draft *draft;
    cut_facts *cuts;
    int to;        /* the cut at which the current drafts end */
    int reach;     /* the most cuts that a stage may span */
    int64_t spent; /* effort */
} searcher;

/* What a schedule's drafts came to. */
typedef struct outcome {
    bool pressed;  /* they outgrew the lowest level, so a leaner schedule may do better */
    bool hopeless; /* too slow even at their best */
} outcome;

static struct lt_arrival *arrivals_at(const lt_search *search, int cut) {
    return &search->arrivals[(int64_t)cut * search->level_count];
}

static void measure_cuts(const lt_draft *draft, cut_facts *cuts) {
    const lt_survey *survey = draft->survey;
    cut_facts now = {0};
    for (int cut = 1; cut < survey->cut_count; cut++) {
        for (int id = survey->cuts[cut - 1]; id < survey->cuts[cut]; id++) {
            const lt_node *node = survey->graph->nodes[id];
            now.ideal_seconds += node->constant ? 0 : survey->facts[id].seconds;
            /* The node's tensor comes, and those that it is the last to read go. */
            for (int i = -1; i < node->input_count; i++) {
                const lt_node *tensor = i < 0 ? node : node->inputs[i];
                bool changes = i < 0 || survey->facts[tensor->id].last_reader == id;
                for (int earlier = 0; earlier < i; earlier++)
                    changes &= node->inputs[earlier] != tensor;
                lt_home home = lt_home_of(survey, &draft->policy, tensor, tensor->id + 1);
                double bytes = changes ? (double)lt_node_bytes(tensor) * (i < 0 ? 1 : -1) : 0;
                now.stored_bytes += home == LT_HOME_ARENA ? bytes : 0;
                now.crossing_bytes += home == LT_HOME_ARENA || home == LT_HOME_SPILL ? bytes : 0;
            }
        }
        cuts[cut] = now;
    }
}

static void offer(const searcher *s, int from) {
    const struct lt_arrival *before = arrivals_at(s->search, from);
    struct lt_arrival *after = arrivals_at(s->search, s->to);
    double bytes = s->cuts[from].stored_bytes + lt_draft_bytes(s->draft);
    for (int level = s->terms->level_count - 1; level >= 0 && s->terms->levels[level] >= bytes; level--) {
        float seconds = (float)(before[level].seconds + s->draft->seconds);
        if (seconds < after[level].seconds)
            after[level] = (struct lt_arrival){seconds, from, s->draft->schedule};
    }
}

/* Whether the draft might still win at some level by growing past the cut `from`. */
static bool is_promising(const searcher *s, int from) {
    const lt_search_terms *terms = s->terms;
    const cut_facts *cut = &s->cuts[from];
    const struct lt_arrival *after = arrivals_at(s->search, s->to);
    double roomiest = arrivals_at(s->search, from)[terms->level_count - 1].seconds;
    double cut_seconds = lt_traffic_seconds(2 * cut->crossing_bytes, cut->crossing_bytes) +
                         lt_spill_seconds(cut->crossing_bytes - cut->stored_bytes);
    double at_best = (isinf(roomiest) ? cut->ideal_seconds : roomiest - cut_seconds) + s->draft->seconds;
    double bytes = fmax(lt_draft_bytes(s->draft), s->cuts[s->to].stored_bytes);
    for (int level = 0; level < terms->level_count; level++) {
        bool cheap = cut->crossing_bytes <= fmin(CHEAP_CUT_BYTES, CHEAP_CUT_SHARE * terms->levels[level]);
        if (terms->levels[level] >= bytes && !cheap && at_best < after[level].seconds)
            return true;
    }
    return false;
}

/* Offers every stage that ends at the current cut with the draft's schedule. */
static outcome try_schedule(searcher *s) {
    const int *ids = s->search->survey->cuts;
    outcome result = {.hopeless = true};
    for (int from = s->to - 1; from >= 0 && s->to - from <= s->reach; from--) {
        lt_draft_grow(s->draft, ids[from]);
        s->spent += ids[from + 1] - ids[from];
        offer(s, from);
        double ideal = s->cuts[s->to].ideal_seconds - s->cuts[from].ideal_seconds;
        result.pressed |= lt_draft_bytes(s->draft) + s->cuts[from].stored_bytes > s->terms->levels[0];
        result.hopeless &= s->draft->seconds > HOPELESS_SLOWDOWN * (ideal + s->search->survey->typical_seconds);
        if (!is_promising(s, from))
            break;
    }
    return result;
}

static outcome try_prices(searcher *s, lt_schedule schedule) {
    outcome result = {.hopeless = true};
    for (int price = s->terms->first_price; price <= s->terms->last_price; price++) {
        schedule.price = (uint8_t)price;
        lt_draft_start(s->draft, s->search->survey->cuts[s->to], &schedule);
        outcome one = try_schedule(s);
        result.pressed |= one.pressed;
        result.hopeless &= one.hopeless;
        if (!one.pressed)
            break;
    }
    return result;
}

static void try_tilings(searcher *s, const lt_node *last, lt_schedule schedule) {
    lt_tiling tiling;
    for (; lt_tiling_of(s->search->survey, last, &schedule, &tiling); schedule.splits++) {
        if (tiling.has_strips && !s->terms->strips)
            return;
        if (schedule.channel_tiles && !tiling.has_strips) /* tried already */
            continue;
        outcome result = try_prices(s, schedule);
        if (!result.pressed || (result.hopeless && tiling.has_strips))
            return;
    }
}

static void try_lanes(searcher *s) {
    static const uint8_t lanes[] = {0, 1, 2, LT_LANE_CHANNELS};
    const lt_survey *survey = s->search->survey;
    const lt_node *last = survey->graph->nodes[survey->cuts[s->to] - 1];
    int previous_axis = LT_NO_AXIS;
    for (int l = 0; l < LT_COUNT(lanes); l++) {
        bool channels = lanes[l] == LT_LANE_CHANNELS;
        int axis = lt_stream_axis(survey, last, &last->domain, lanes[l]);
        if (l > 0 && !channels && axis == previous_axis)
            continue;
        previous_axis = axis;
        try_tilings(s, last, (lt_schedule){.lane = lanes[l]});
        if (!channels && s->terms->strips)
            try_tilings(s, last, (lt_schedule){.lane = lanes[l], .channel_tiles = true});
    }
}

/* Stages may be of any length while the effort lasts. In a very large graph they get shorter. */
static void adjust_reach(searcher *s, int64_t spent_here) {
    int cut_count = s->search->survey->cut_count;
    double allowance = (double)(s->terms->effort - s->spent) / (cut_count - s->to);
    int spanned = (int)lt_min(s->reach, s->to);
    if ((double)spent_here > 2 * allowance)
        s->reach = (int)lt_max(spanned * 3 / 4, 3);
    else if ((double)spent_here < allowance)
        s->reach = (int)lt_min(s->reach + s->reach / 2, cut_count);
}

lt_status lt_search_run(lt_draft *draft, const lt_search_terms *terms, lt_heap *heap, lt_search *search,
                        lt_error *error) {
    const lt_survey *survey = draft->survey;
    *search = (lt_search){.zone = {.heap = heap}, .survey = survey, .level_count = terms->level_count};
    int64_t count = (int64_t)survey->cut_count * terms->level_count;
    search->arrivals = LT_NEW(&search->zone, struct lt_arrival, count);
    searcher s = {search, terms, draft, LT_NEW(&search->zone, cut_facts, survey->cut_count), .reach = survey->cut_count};
    if (!search->arrivals || !s.cuts)
        return lt_out_of_memory(error);
    for (int64_t i = terms->level_count; i < count; i++)
        search->arrivals[i].seconds = INFINITY;
    measure_cuts(draft, s.cuts);
    for (s.to = 1; s.to < survey->cut_count; s.to++) {
        if (s.cuts[s.to].stored_bytes > terms->levels[terms->level_count - 1])
            continue;
        int64_t before = s.spent;
        try_lanes(&s);
        adjust_reach(&s, s.spent - before);
    }
    return LT_OK;
}

double lt_search_seconds(const lt_search *search, int level) {
    return arrivals_at(search, search->survey->cut_count - 1)[level].seconds;
}

lt_status lt_search_route(const lt_search *search, int level, lt_zone *zone, lt_route *route, lt_error *error) {
    const lt_survey *survey = search->survey;
    *route = (lt_route){.seconds = lt_search_seconds(search, level)};
    for (int cut = survey->cut_count - 1; cut > 0; cut = arrivals_at(search, cut)[level].from)
        route->leg_count++;
    route->legs = LT_NEW(zone, lt_leg, route->leg_count);
    if (!route->legs)
        return lt_out_of_memory(error);
    int leg = route->leg_count;
    for (int cut = survey->cut_count - 1; cut > 0; cut = arrivals_at(search, cut)[level].from)
        route->legs[--leg] = (lt_leg){survey->cuts[cut], arrivals_at(search, cut)[level].schedule};
    return LT_OK;
}

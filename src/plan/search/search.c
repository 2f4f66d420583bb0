#include "plan/search/search.h"

#include <math.h>

/* A stage gains nothing by spanning a cut that so few bytes cross, if they are also this small a share of the arena. */
#define TRIVIAL_CUT_BYTES 0.25e6
#define TRIVIAL_CUT_SHARE (1.0 / 16)

/* A cut that holds no more than this share of the arena hardly cramps the stage before it. */
#define EASY_CUT_SHARE 0.25

/* A leaner schedule is slower, so it is only tried where this share of a draft's time is to be won. */
#define WORTHWHILE 0.04

/* A schedule that takes this many times its nodes' best time is not worth making finer. */
#define HOPELESS_SLOWDOWN 12

/* A graph with more cuts than this may have to make do with fewer schedules. */
#define LARGE_GRAPH_CUTS 1000
#define MAX_STRIDE 4

/* Overwriting an input costs a copy, so it is only tried for this share of the arena or more. */
#define OVERWRITTEN_SHARE (1.0 / 6)

#define LARGEST_TEAM 16

/* If the mean node has less work than this, searching for teams would take longer than they could save. */
#define TEAMS_NODE_SECONDS 50e-6

/* The fastest stages found for all the nodes before a cut, at one level. */
struct lt_prefix {
    float seconds;
    float at_best; /* A lower bound on the time of those nodes, if a stage spans the cut. */
    int from;
    lt_schedule schedule;
};

typedef struct cut_facts {
    double stored_bytes;   /* The tensors that cross the cut in the arena. */
    double crossing_bytes; /* Those, and the ones that cross it in the spill space. */
    double ideal_seconds;  /* The best conceivable time of all the nodes before the cut. */
    int landmark;          /* The cut's rank as a landmark, or 0. */
} cut_facts;

typedef struct searcher {
    lt_search *search;
    const lt_search_options *options;
    lt_draft *draft;
    cut_facts *cuts;
    int to;       /* The cut at which the current drafts end. */
    int earliest; /* The first cut at which they may start. */
    int patience; /* Scales how far back a stage may reach. It falls while the search spends too much effort. */
    /* Only every so many prices and tilings are tried. It is above 1 if the least patience is still too costly. */
    int stride;
    int64_t spent; /* The effort so far, in nodes placed. */
    bool forms_teams;
} searcher;

/* What the drafts with one schedule have shown. */
typedef struct outcome {
    /* A draft would have been the best at some level but for its bytes, so a leaner schedule may do better. */
    bool pressed;
    bool hopeless; /* Every draft was far slower than its nodes could be. */
} outcome;

static struct lt_prefix *prefixes_at(const lt_search *search, int cut) {
    return &search->prefixes[(int64_t)cut * search->level_count];
}

/* Fills in the facts of every cut, as differences from the cut before, and then sums those up. */
static void measure_cuts(const lt_draft *draft, cut_facts *cuts) {
    const lt_analysis *analysis = draft->analysis;
    for (int id = 0; id < analysis->graph->node_count; id++) {
        const lt_node *node = analysis->graph->nodes[id];
        cut_facts *comes = &cuts[lt_cut_after(analysis, id)],
                  *goes = &cuts[lt_cut_after(analysis, analysis->facts[id].last_reader)];
        lt_home home = lt_home_of(analysis, &draft->policy, node, id + 1);
        double stored = home == LT_HOME_ARENA ? (double)lt_node_bytes(node) : 0;
        double crossing = home == LT_HOME_SPILL ? (double)lt_node_bytes(node) : stored;
        comes->ideal_seconds += node->constant ? 0 : analysis->facts[id].seconds;
        comes->stored_bytes += stored;
        comes->crossing_bytes += crossing;
        goes->stored_bytes -= stored;
        goes->crossing_bytes -= crossing;
    }
    for (int cut = 1; cut < analysis->cut_count; cut++) {
        cuts[cut].ideal_seconds += cuts[cut - 1].ideal_seconds;
        cuts[cut].stored_bytes += cuts[cut - 1].stored_bytes;
        cuts[cut].crossing_bytes += cuts[cut - 1].crossing_bytes;
    }
}

static void place_landmarks(const lt_analysis *analysis, const uint8_t *landmarks, cut_facts *cuts) {
    for (int id = 1; landmarks && id < analysis->graph->node_count; id++) {
        cut_facts *cut = &cuts[lt_cut_after(analysis, id - 1)];
        cut->landmark = (int)lt_max(cut->landmark, landmarks[id]);
    }
}

/* Offers the draft as the stage from a cut, and says whether it might still win by growing past it. */
static bool offer(const searcher *s, int from, outcome *result) {
    const struct lt_prefix *before = prefixes_at(s->search, from);
    struct lt_prefix *after = prefixes_at(s->search, s->to);
    const cut_facts *cut = &s->cuts[from];
    double seconds = s->draft->seconds, own_bytes = lt_draft_bytes(s->draft);
    bool promising = false;
    for (int level = s->options->level_count - 1; level >= 0; level--) {
        double room = s->options->levels[level];
        if (room < s->cuts[s->to].stored_bytes)
            break;
        double total = before[level].seconds + seconds, at_best = before[level].at_best + seconds;
        double to_beat = after[level].seconds - WORTHWHILE * seconds;
        if (own_bytes + cut->stored_bytes > room)
            result->pressed |= total < to_beat && cut->stored_bytes < room;
        else if ((float)total < after[level].seconds)
            after[level] = (struct lt_prefix){(float)total, 0, from, s->draft->schedule};
        if (cut->crossing_bytes <= TRIVIAL_CUT_BYTES && cut->crossing_bytes <= TRIVIAL_CUT_SHARE * room)
            continue;
        if (own_bytes > room)
            result->pressed |= at_best < to_beat;
        else
            promising |= at_best < after[level].seconds;
    }
    return promising;
}

/* Offers every stage that ends at the current cut with the draft's schedule. */
static outcome try_schedule(searcher *s) {
    const int *ids = s->search->analysis->cuts;
    outcome result = {.hopeless = true};
    for (int from = s->to - 1; from >= s->earliest; from--) {
        lt_draft_grow(s->draft, ids[from]);
        s->spent += ids[from + 1] - ids[from];
        if (s->draft->entangled)
            break;
        double ideal = s->cuts[s->to].ideal_seconds - s->cuts[from].ideal_seconds;
        result.hopeless &= s->draft->seconds > HOPELESS_SLOWDOWN * (ideal + s->search->analysis->typical_seconds);
        if (!offer(s, from, &result))
            break;
    }
    return result;
}

/* Like teams, this comes on top of the effort that the search is allowed, so that it displaces no other draft. */
static void try_overwriting(searcher *s, lt_schedule schedule) {
    int64_t spent = s->spent;
    schedule.overwrites = true;
    lt_draft_start(s->draft, s->search->analysis->cuts[s->to], &schedule);
    try_schedule(s);
    s->spent = spent;
}

static outcome try_prices(searcher *s, lt_schedule schedule) {
    outcome result = {.hopeless = true};
    for (int price = s->options->first_price; price < s->options->last_price + s->stride; price += s->stride) {
        schedule.price = (uint8_t)lt_min(price, s->options->last_price);
        lt_draft_start(s->draft, s->search->analysis->cuts[s->to], &schedule);
        outcome one = try_schedule(s);
        if (one.pressed && s->options->overwrites &&
            (double)s->draft->overwritable_bytes >= OVERWRITTEN_SHARE * s->options->levels[0])
            try_overwriting(s, schedule);
        result.pressed |= one.pressed;
        result.hopeless &= one.hopeless;
        if (!one.pressed)
            break;
    }
    return result;
}

static void try_tilings(searcher *s, const lt_node *last, lt_schedule schedule) {
    lt_tiling tiling;
    for (; lt_tiling_of(s->search->analysis, last, &schedule, &tiling); schedule.splits += (uint8_t)s->stride) {
        if (tiling.has_strips && !s->options->strips)
            return;
        /* The same tiling has been tried without `channel_tiles`. */
        if (schedule.channel_tiles && !tiling.has_strips)
            continue;
        outcome result = try_prices(s, schedule);
        if (!result.pressed || (result.hopeless && tiling.has_strips))
            return;
    }
}

static bool tiles_alike(const searcher *s, const lt_node *last, const lt_schedule *a, const lt_schedule *b) {
    lt_tiling one, other;
    bool alike = lt_tiling_of(s->search->analysis, last, a, &one) && lt_tiling_of(s->search->analysis, last, b, &other);
    for (int k = 0; k < LT_TILE_AXES; k++)
        alike = alike && one.axes[k] == other.axes[k] && one.tiles[k] == other.tiles[k];
    return alike;
}

/* Smaller teams wait less, and larger ones compute fewer halos. Each size is at least twice the one before. */
static void try_teams(searcher *s, const lt_node *last, uint8_t lane) {
    int threads = s->search->analysis->machine->hardware.threads;
    int64_t spent = s->spent;
    for (int size = 1, tried = 0; size <= lt_min(threads / 2, LARGEST_TEAM); size++) {
        if (threads % size != 0 || size < 2 * tried)
            continue;
        tried = size;
        lt_schedule strips = {.lane = lane, .team_size = (uint8_t)size}, bands = strips;
        bands.bands = true;
        try_tilings(s, last, bands);
        if (!tiles_alike(s, last, &strips, &bands))
            try_tilings(s, last, strips);
    }
    s->spent = spent;
}

/* Teams stream as all threads together would, so they only try the lanes that are the best at some level. */
static bool is_promising_lane(const searcher *s, uint8_t lane) {
    const struct lt_prefix *best = prefixes_at(s->search, s->to);
    for (int level = 0; level < s->options->level_count; level++)
        if (isfinite(best[level].seconds) && best[level].schedule.lane == lane)
            return true;
    return false;
}

static bool is_worth_teams(const lt_analysis *analysis) {
    const lt_machine *machine = analysis->machine;
    double work = analysis->ideal_seconds * machine->hardware.threads;
    return machine->backend->teams_seconds > 0 && work >= TEAMS_NODE_SECONDS * analysis->graph->node_count;
}

static void try_lanes(searcher *s) {
    static const uint8_t lanes[] = {0, 1, 2, LT_LANE_CHANNELS};
    const lt_analysis *analysis = s->search->analysis;
    const lt_node *last = analysis->graph->nodes[analysis->cuts[s->to] - 1];
    int previous_axis = LT_NO_AXIS;
    for (int l = 0; l < LT_COUNT(lanes); l++) {
        bool channels = lanes[l] == LT_LANE_CHANNELS;
        int axis = lt_stream_axis(analysis, last, &last->domain, lanes[l]);
        if (l > 0 && !channels && axis == previous_axis)
            continue;
        previous_axis = axis;
        try_tilings(s, last, (lt_schedule){.lane = lanes[l]});
        if (!channels && s->options->strips)
            try_tilings(s, last, (lt_schedule){.lane = lanes[l], .channel_tiles = true});
    }
    for (int l = 0; s->forms_teams && lanes[l] != LT_LANE_CHANNELS; l++)
        if (is_promising_lane(s, lanes[l]))
            try_teams(s, last, lanes[l]);
}

/* A cut is better if fewer bytes cross it. Ties go to the index with more trailing zero bits, so that even a uniform
 * chain of layers has a few good cuts, spaced evenly. */
static bool is_better_cut(const searcher *s, int cut, int than) {
    double bytes = s->cuts[cut].crossing_bytes, other = s->cuts[than].crossing_bytes;
    return fabs(bytes - other) > TRIVIAL_CUT_BYTES ? bytes < other : (cut & -cut) > (than & -than);
}

static int last_landmark(const searcher *s) {
    int from = s->to - 1;
    while (from > 0 && s->cuts[from].landmark < s->cuts[s->to].landmark)
        from--;
    return from;
}

/* No stage spans the pause. */
static int first_cut_of_pass(const searcher *s) {
    int pause = s->search->analysis->forward_cuts;
    return s->options->pauses && s->to > pause ? pause : 0;
}

/* Trying long stages is costly, so it is only done at a cut that is better than its neighbours for a long way. */
static int earliest_start(const searcher *s) {
    const lt_analysis *analysis = s->search->analysis;
    int ahead = 1;
    while (s->to + ahead < analysis->cut_count && !is_better_cut(s, s->to + ahead, s->to))
        ahead++;
    int64_t reach = s->to + ahead == analysis->cut_count ? s->to : (int64_t)s->patience * (ahead + 3);
    if (s->stride > 1 && s->to + ahead < analysis->cut_count)
        reach = lt_min(reach, 2 << (MAX_STRIDE - s->stride));
    int from = s->to - 1;
    for (int better = 0; from > lt_max(s->to - reach, 0); from--)
        if (is_better_cut(s, from, s->to) && ++better > 2 * s->patience)
            break;
    return (int)lt_max(lt_min(from, last_landmark(s)), first_cut_of_pass(s));
}

static bool is_easy(const searcher *s, int cut, int level) {
    return s->cuts[cut].crossing_bytes <= EASY_CUT_SHARE * s->options->levels[level];
}

/* No stage will span an easy cut that a level has not reached, so that level would have no plan at all. Before that
 * happens, stages are tried from as far back as the level's last easy cut, however little effort is left. */
static void rescue_levels(searcher *s) {
    int earliest = s->earliest;
    for (int level = 0; level < s->options->level_count; level++) {
        bool is_alive = isfinite(prefixes_at(s->search, s->to - 1)[level].at_best);
        if (!is_alive || !is_easy(s, s->to, level) || isfinite(prefixes_at(s->search, s->to)[level].seconds))
            continue;
        int from = s->to - 1;
        while (from > first_cut_of_pass(s) && !is_easy(s, from, level))
            from--;
        s->earliest = (int)lt_min(s->earliest, from);
    }
    if (s->earliest < earliest)
        try_lanes(s);
}

static void adjust_effort(searcher *s, int64_t spent_here) {
    int cut_count = s->search->analysis->cut_count;
    double left = (double)(s->options->effort - s->spent);
    bool overspent = (double)spent_here > left / (cut_count - s->to);
    bool far_behind = s->patience == 1 && left < 0.5 * (double)s->options->effort * (cut_count - s->to) / cut_count;
    if (cut_count > LARGE_GRAPH_CUTS)
        s->stride = (int)lt_clamp(s->stride + (far_behind && overspent ? 1 : -1), 1, MAX_STRIDE);
    s->patience = (int)lt_clamp(s->patience + (overspent ? -1 - s->patience / 8 : 1), 1, cut_count);
}

/* Sets `at_best` for the current cut. A stage that spans the cut saves the traffic across it. Unless the cut is an
 * easy one, it also frees the earlier stages from making room for what crosses. */
static void set_bounds(const searcher *s) {
    const cut_facts *cut = &s->cuts[s->to];
    const struct lt_prefix *before = prefixes_at(s->search, s->to - 1);
    struct lt_prefix *after = prefixes_at(s->search, s->to);
    double traffic = lt_traffic_seconds(s->search->analysis->machine, 2 * cut->crossing_bytes, cut->crossing_bytes) +
                     lt_spill_seconds(s->search->analysis->machine, cut->crossing_bytes - cut->stored_bytes);
    for (int level = 0; level < s->options->level_count; level++) {
        double at_best = after[level].seconds - traffic;
        if (!is_easy(s, s->to, level))
            at_best = fmin(at_best, before[level].at_best + cut->ideal_seconds - cut[-1].ideal_seconds);
        after[level].at_best = (float)at_best;
    }
}

lt_status lt_search_run(lt_draft *draft, const lt_search_options *options, lt_heap *heap, lt_search *search,
                        lt_error *error) {
    const lt_analysis *analysis = draft->analysis;
    *search = (lt_search){.zone = {.heap = heap}, .analysis = analysis, .level_count = options->level_count};
    int64_t count = (int64_t)analysis->cut_count * options->level_count;
    search->prefixes = LT_NEW(&search->zone, struct lt_prefix, count);
    searcher s = {search,
                  options,
                  draft,
                  LT_NEW(&search->zone, cut_facts, analysis->cut_count),
                  .patience = 32,
                  .stride = 1,
                  .forms_teams = is_worth_teams(analysis)};
    if (!search->prefixes || !s.cuts)
        return lt_out_of_memory(error);
    for (int64_t i = options->level_count; i < count; i++)
        search->prefixes[i].seconds = INFINITY;
    measure_cuts(draft, s.cuts);
    place_landmarks(analysis, options->landmarks, s.cuts);
    for (s.to = 1; s.to < analysis->cut_count; s.to++) {
        LT_TRY(lt_check_poll(&options->poll, error));
        if (s.cuts[s.to].stored_bytes <= options->levels[options->level_count - 1]) {
            int64_t before = s.spent;
            s.earliest = earliest_start(&s);
            try_lanes(&s);
            if (isfinite(options->levels[options->level_count - 1])) /* An unlimited level always has a plan. */
                rescue_levels(&s);
            adjust_effort(&s, s.spent - before);
        }
        set_bounds(&s);
    }
    search->effort = s.spent;
    return LT_OK;
}

double lt_search_seconds(const lt_search *search, int level) {
    return prefixes_at(search, search->analysis->cut_count - 1)[level].seconds;
}

lt_status lt_search_partition(const lt_search *search, int level, lt_zone *zone, lt_partition *partition,
                              lt_error *error) {
    const lt_analysis *analysis = search->analysis;
    *partition = (lt_partition){.seconds = lt_search_seconds(search, level)};
    for (int cut = analysis->cut_count - 1; cut > 0; cut = prefixes_at(search, cut)[level].from)
        partition->group_count++;
    partition->groups = LT_NEW(zone, lt_fusion_group, partition->group_count);
    if (!partition->groups)
        return lt_out_of_memory(error);
    int group = partition->group_count;
    for (int cut = analysis->cut_count - 1; cut > 0; cut = prefixes_at(search, cut)[level].from)
        partition->groups[--group] = (lt_fusion_group){analysis->cuts[cut], prefixes_at(search, cut)[level].schedule};
    return LT_OK;
}

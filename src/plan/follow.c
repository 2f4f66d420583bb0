#include "plan/follow.h"

#include <math.h>

#include "plan/fastest.h"

/* A graph of another structure is akin if its nodes and its weights agree to within this factor. It then counts as this
 * many doublings of the size further off. */
#define AKIN 1.1
#define OTHER_STRUCTURE_DOUBLINGS 8

/* A search is assumed to gain this share of the time over any plan that follows, and this for each doubling between the
 * two graphs' sizes. */
#define DOUBT 0.01
#define DOUBT_PER_DOUBLING 0.01

/* Whatever a limit cost the precedent may be won back once the pressure on it has fallen by this share. */
#define RELIEF 0.4

/* A plan is taken to run this many times as often as those so far did, and may never lose more than this share. */
#define RUN_MARGIN 4
#define MOST_LOSS 0.25

/* Products keep their algorithms as long as that loses no more than this share of the time in all. */
#define MOST_LOSS_BY_ALGORITHMS 0.02

/* A brief search is only worth trying for this share of the time. Keeping weights must save the same. */
#define NOTABLE_LOSS 0.04

/* The time of a full search, for each unit of its effort and for each node, and that of a brief search. */
#define EFFORT_SECONDS 0.25e-6
#define NODE_SECONDS 15e-6
#define BRIEF_NODE_SECONDS 50e-6

/* A brief search may give the arena this many times what the precedent's had, after allowing for the size. */
#define ARENA_MARGIN 1.5

typedef struct follower {
    lt_planner planner;
    const lt_graph *given;
    const lt_precedent *precedent;
    lt_likeness likeness;
    bool same_structure;
    lt_graph copied; /* The given graph with the precedent's copies, if it has any. */
    double ideal_seconds;

    lt_candidate best;
    double loss; /* The time by which a search might beat `best` in one run. It is infinite while there is none. */
} follower;

/* ---- Judging ---- */

/* The best times of the nodes that work on the data, with each counted once however often it is copied. */
static double ideal_seconds_of(const lt_workbench *bench, lt_zone *zone, const lt_graph *given) {
    const lt_analysis *analysis = &bench->analysis;
    bool *counted = analysis->graph == given ? NULL : LT_NEW(zone, bool, given->node_count + 1);
    double seconds = analysis->ideal_seconds;
    for (int id = 0; counted && id < analysis->graph->node_count; id++) {
        const lt_node *node = analysis->graph->nodes[id];
        seconds -= counted[node->origin] && !node->constant ? analysis->facts[id].seconds : 0;
        counted[node->origin] = true;
    }
    return seconds;
}

static double weight_seconds_of(const lt_plan *plan) {
    double seconds = 0;
    for (const lt_stage *stage = plan->stages; stage < plan->stages + plan->stage_count; stage++)
        for (const lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++)
            seconds += task->node->constant ? task->seconds : 0;
    return seconds;
}

static double doublings_between(const lt_likeness *a, const lt_likeness *b) {
    return fabs(log2(a->data_bytes / b->data_bytes));
}

static bool could_keep_weights(const follower *self, int64_t resident_bytes) {
    const lt_plan_request *request = self->planner.request;
    return request->keep_weights &&
           resident_bytes <= request->limit_bytes - self->planner.bench.analysis.keepable_bytes;
}

static double loss_of(const follower *self, const lt_plan *plan) {
    const lt_yardstick *yardstick = &self->precedent->yardstick;
    double pressure = self->likeness.data_bytes / (double)self->planner.request->limit_bytes;
    double relief = fmin(fmax(1 - pressure / yardstick->pressure, 0) / RELIEF, 1);
    double slowdown = yardstick->slowdown - relief * fmax(yardstick->slowdown - yardstick->roomy_slowdown, 0);
    double weights = weight_seconds_of(plan);
    if (weights > NOTABLE_LOSS * plan->seconds && could_keep_weights(self, plan->resident_bytes))
        weights = 0;
    double doubt = DOUBT + DOUBT_PER_DOUBLING * doublings_between(&self->likeness, &self->precedent->likeness);
    return fmax(plan->seconds - weights - slowdown * self->ideal_seconds, 0) + doubt * plan->seconds;
}

/* True if the loss, over all the runs of a plan, comes to more than this much planning. */
static bool would_pay(const follower *self, double loss, double planning_seconds) {
    const lt_precedents *precedents = self->planner.request->precedents;
    return loss * RUN_MARGIN * fmax((double)precedents->runs / (double)precedents->plans, 1) > planning_seconds;
}

static bool is_good_enough(const follower *self) {
    return self->best.variant.rung && self->loss <= MOST_LOSS * self->best.partition.seconds &&
           !would_pay(self, self->loss, self->precedent->yardstick.search_seconds);
}

/* Builds the candidate's plan, and takes it if it fits and loses less than the best so far. */
static lt_status consider(follower *self, lt_candidate candidate) {
    lt_workbench *bench = &self->planner.bench;
    LT_TRY(lt_realise(bench, &candidate, self->planner.error));
    candidate.partition.seconds = bench->plan->seconds;
    if (candidate.resident_bytes > self->planner.request->limit_bytes ||
        candidate.partition.seconds >= self->best.partition.seconds)
        return LT_OK;
    self->best = candidate;
    self->loss = loss_of(self, bench->plan);
    return LT_OK;
}

/* ---- Following ---- */

static lt_variant variant_of(const follower *self, bool keep_weights) {
    return (lt_variant){&lt_plain_rung, self->precedent->spill_above, keep_weights};
}

/* A smaller tensor may not divide into as many tiles. */
static lt_status repeat_stages(follower *self) {
    lt_workbench *bench = &self->planner.bench;
    const lt_precedent *precedent = self->precedent;
    lt_partition partition = precedent->partition;
    partition.groups =
        lt_zone_copy(&bench->lasting, partition.groups, (size_t)partition.group_count * sizeof *partition.groups);
    if (!partition.groups)
        return lt_out_of_memory(self->planner.error);
    for (lt_fusion_group *group = partition.groups; group < partition.groups + partition.group_count; group++)
        while (!lt_draft_start(&bench->draft, group->end, &group->schedule))
            lt_coarsen(&group->schedule);
    bool keeps = precedent->keep_weights && self->planner.request->keep_weights;
    return consider(self, (lt_candidate){.variant = variant_of(self, keeps), .partition = partition});
}

static lt_status search_briefly(follower *self, bool keep_weights) {
    const lt_precedent *precedent = self->precedent;
    lt_candidate found = self->best, like = {.variant = variant_of(self, keep_weights)};
    like.resident_bytes = precedent->own_bytes;
    like.kept_bytes = keep_weights ? self->planner.bench.analysis.keepable_bytes : 0;
    double growth = fmax(self->likeness.data_bytes / precedent->likeness.data_bytes, 1);
    double ample = fmax(ARENA_MARGIN * growth * (double)precedent->working_bytes, LT_LEAST_ARENA_BYTES);
    LT_TRY(lt_fit_briefly(&self->planner, &like, ample, &found));
    return found.partition.groups == self->best.partition.groups ? LT_OK : consider(self, found);
}

static bool wants_search(const follower *self) {
    double brief_seconds = BRIEF_NODE_SECONDS * self->planner.bench.given->node_count;
    return !is_good_enough(self) ||
           (self->loss > NOTABLE_LOSS * self->best.partition.seconds && would_pay(self, self->loss, brief_seconds));
}

/* The precedent's cuts are landmarks, so that its stages are tried however little effort the search has. */
static lt_status improve(follower *self) {
    lt_workbench *bench = &self->planner.bench;
    const lt_precedent *precedent = self->precedent;
    if (!(bench->unrolled.landmarks = LT_NEW(&bench->lasting, uint8_t, bench->given->node_count + 1)))
        return lt_out_of_memory(self->planner.error);
    for (int g = 0; self->same_structure && g < precedent->partition.group_count; g++)
        bench->unrolled.landmarks[precedent->partition.groups[g].end] = 1;
    LT_TRY(lt_pacer_make(&bench->analysis, &bench->zone, &bench->pacer, self->planner.error));
    bool keeps = self->planner.request->keep_weights && precedent->keep_weights;
    if (!keeps && self->best.variant.rung)
        keeps = could_keep_weights(self, self->best.resident_bytes);
    LT_TRY(search_briefly(self, keeps));
    return keeps && !is_good_enough(self) ? search_briefly(self, false) : LT_OK;
}

/* A product that changes its algorithm has to pack its weights again, which often takes longer than the change saves.
 */
static lt_status hold_algorithms(follower *self) {
    lt_workbench *bench = &self->planner.bench;
    uint8_t *algorithms = lt_zone_copy(&bench->zone, self->precedent->algorithms, (size_t)bench->given->node_count);
    if (!algorithms)
        return lt_out_of_memory(self->planner.error);
    double allowed = MOST_LOSS_BY_ALGORITHMS * self->ideal_seconds;
    for (int id = 0; id < bench->given->node_count; id++) {
        if (!algorithms[id])
            continue;
        const lt_node *node = bench->given->nodes[id], *pack = node->inputs[1];
        lt_cost own, packing;
        bool applies = lt_extent_cost(node, bench->machine, &node->domain, algorithms[id] - 1, &own) &&
                       lt_extent_cost(pack, bench->machine, &pack->domain, algorithms[id] - 1, &packing);
        double loss = own.seconds - bench->analysis.facts[id].seconds;
        if (applies && loss <= allowed && !would_pay(self, loss, packing.seconds))
            allowed -= loss;
        else
            algorithms[id] = 0;
    }
    bench->draft.policy.algorithms = algorithms;
    return LT_OK;
}

static lt_status set_up(follower *self) {
    lt_workbench *bench = &self->planner.bench;
    if (self->same_structure && self->precedent->copies) {
        LT_TRY(lt_copy_as_precedent(self->precedent, self->given, &self->copied, self->planner.error));
        bench->given = &self->copied;
    }
    bench->builds_once = true;
    lt_variant variant = variant_of(self, false);
    LT_TRY(lt_turn_to(bench, &variant, self->planner.error));
    bench->draft.policy.residences = self->same_structure ? self->precedent->residences : NULL;
    self->ideal_seconds = ideal_seconds_of(bench, &bench->zone, self->given);
    return self->same_structure ? hold_algorithms(self) : LT_OK;
}

static lt_status follow(follower *self) {
    lt_planner *planner = &self->planner;
    LT_TRY(set_up(self));
    if (would_pay(self, DOUBT * self->ideal_seconds, self->precedent->yardstick.search_seconds))
        return LT_OK;
    if (self->same_structure)
        LT_TRY(repeat_stages(self));
    const lt_fusion_group *repeated = self->best.partition.groups;
    if (wants_search(self))
        LT_TRY(improve(self));
    if (!is_good_enough(self))
        return LT_OK;
    LT_TRY(lt_realise(&planner->bench, &self->best, planner->error));
    if (self->best.partition.groups == repeated)
        return LT_OK;
    return lt_add_precedent(planner->request->precedents, self->given, &planner->bench, &self->best,
                            &self->precedent->yardstick, planner->error);
}

static bool agree(double a, double b) {
    return a <= AKIN * b && b <= AKIN * a;
}

/* Following takes no more memory than the precedent's search did. `room` is what there is for that. */
static const lt_precedent *nearest_precedent(const lt_plan_request *request, const lt_likeness *likeness,
                                             int64_t room) {
    const lt_precedent *nearest = NULL;
    double least = INFINITY;
    for (const lt_precedent *other = request->precedents->newest; other; other = other->next) {
        const lt_likeness *its = &other->likeness;
        bool same = its->structure == likeness->structure && its->node_count == likeness->node_count;
        bool akin = agree(its->node_count, likeness->node_count) && agree(its->weight_bytes, likeness->weight_bytes);
        double distance = doublings_between(its, likeness) + (same ? 0 : OTHER_STRUCTURE_DOUBLINGS);
        if ((same || akin) && distance < least && other->yardstick.planning_bytes <= room) {
            least = distance;
            nearest = other;
        }
    }
    return nearest;
}

lt_status lt_follow_precedent(const lt_graph *graph, const lt_plan_request *request, lt_heap *heap, lt_plan **plan,
                              int64_t *taken_bytes, lt_error *error) {
    follower self = {.planner = {.request = request, .error = error, .heap_before = heap->live},
                     .given = graph,
                     .likeness = lt_likeness_of(graph),
                     .best = lt_no_candidate,
                     .loss = INFINITY};
    int64_t held = lt_limit_precedents(request->precedents, INT64_MAX);
    if (!(self.precedent = nearest_precedent(request, &self.likeness, request->limit_bytes - held)))
        return LT_OK;
    self.same_structure = self.precedent->likeness.structure == self.likeness.structure;
    lt_workbench *bench = &self.planner.bench;
    lt_workbench_init(bench, graph, &request->machine, heap);
    lt_graph_init(&self.copied, heap);
    request->precedents->in_use = true;
    lt_status status = follow(&self);
    request->precedents->in_use = false;
    *taken_bytes = lt_planning_bytes(&self.planner) + held;
    if (status == LT_OK && is_good_enough(&self) && *taken_bytes <= request->limit_bytes) {
        *plan = bench->plan;
        bench->plan = NULL;
        (*plan)->planning_bytes = lt_max(*taken_bytes, self.precedent->yardstick.planning_bytes);
    }
    lt_workbench_release(bench);
    lt_graph_release(&self.copied);
    return status;
}

lt_status lt_set_precedent(lt_planner *planner, const lt_candidate *chosen) {
    lt_workbench *bench = &planner->bench;
    double ideal = planner->ideal_seconds, weights = weight_seconds_of(bench->plan);
    double slowdown = (bench->plan->seconds - weights) / ideal;
    lt_yardstick yardstick = {
        .slowdown = slowdown,
        .roomy_slowdown = planner->roomy.resident_bytes <= planner->request->limit_bytes
                              ? slowdown
                              : (planner->roomy.partition.seconds - weights) / ideal,
        .pressure = lt_likeness_of(bench->given).data_bytes / (double)planner->request->limit_bytes,
        .search_seconds = EFFORT_SECONDS * (double)planner->effort + NODE_SECONDS * bench->given->node_count,
        .planning_bytes = bench->plan->planning_bytes,
    };
    return lt_add_precedent(planner->request->precedents, bench->given, bench, chosen, &yardstick, planner->error);
}

#include "plan/search/pacing.h"

#include <math.h>

#include "base/hash.h"
#include "plan/walk.h"

/* At each price, the bytes that are worth as much as the whole time of a typical node. */
static const double worth_bytes[LT_PRICES] = {1e9, 100e6, 20e6, 4e6, 0.8e6, 0.1e6};

/* A device has no caches that small steps would stay in, and every step costs a launch. So its prices start lower. */
static const double device_worth_bytes[LT_PRICES] = {100e9, 4e9, 400e6, 40e6, 4e6, 0.3e6};

struct lt_pace_entry {
    uint64_t key;
    lt_pace paces[LT_PRICES];
};

/* One way to run a task. */
typedef struct option {
    double seconds, bytes;
    lt_cost cost; /* The cost of one whole granule. */
} option;

#define LEAST_ENTRIES 256

static lt_status make_pacer(const lt_analysis *analysis, int64_t count, lt_zone *zone, lt_pacer *pacer,
                            lt_error *error) {
    *pacer = (lt_pacer){analysis, LT_NEW(zone, struct lt_pace_entry, count), (uint64_t)count - 1};
    return pacer->entries ? LT_OK : lt_out_of_memory(error);
}

lt_status lt_pacer_make(const lt_analysis *analysis, lt_zone *zone, lt_pacer *pacer, lt_error *error) {
    int64_t count = LEAST_ENTRIES;
    while (count < 8192 && count < 16 * (int64_t)analysis->graph->node_count)
        count *= 2;
    return make_pacer(analysis, count, zone, pacer, error);
}

lt_status lt_pacer_make_small(const lt_analysis *analysis, lt_zone *zone, lt_pacer *pacer, lt_error *error) {
    return make_pacer(analysis, LEAST_ENTRIES, zone, pacer, error);
}

/* The search uses this as a bound, so it assumes the slowest case, in which one thread does the reading. */
double lt_spill_seconds(const lt_machine *machine, double bytes) {
    lt_machine alone = *machine;
    alone.hardware.threads = 1;
    return lt_copy_seconds(&alone, LT_FROM_ARENA, 0, bytes) + lt_copy_seconds(&alone, LT_TO_ARENA, 0, bytes);
}

/* The number of contiguous pieces of the whole tensor that a region with this extent makes. */
static double file_runs(const lt_shape *shape, const lt_shape *extent) {
    int axis = shape->rank - 1;
    while (axis > 0 && extent->dims[axis] >= shape->dims[axis])
        axis--;
    double runs = 1;
    while (--axis >= 0)
        runs *= (double)lt_min(extent->dims[axis], shape->dims[axis]);
    return runs;
}

static double output_elements(const lt_node *node, const lt_shape *extent) {
    double elements = 1;
    for (int axis = 0; axis < extent->rank; axis++)
        elements *= (double)lt_min(extent->dims[axis], node->shape.dims[axis]);
    return elements;
}

static bool step_cost(const lt_analysis *analysis, const lt_pace_query *query, const lt_shape *extent, int algorithm,
                      lt_cost *cost) {
    const lt_node *node = query->node;
    *cost = (lt_cost){0};
    if (query->action == LT_COMPUTE && !lt_extent_cost(node, analysis->machine, extent, algorithm, cost))
        return false;
    if (!node->op->packs)
        cost->element_bytes = lt_dtype_bytes(node->dtype);
    double bytes = output_elements(node, extent) * (double)cost->element_bytes;
    if (query->action == LT_LOAD)
        cost->seconds = lt_copy_seconds(analysis->machine, LT_TO_ARENA, file_runs(&node->shape, extent), bytes);
    if (query->saves)
        cost->seconds += lt_copy_seconds(analysis->machine, LT_FROM_ARENA, file_runs(&node->shape, extent), bytes);
    cost->seconds += analysis->machine->backend->step_seconds;
    return true;
}

/* What a region with this extent needs of an input, in the middle of the domain where no border clips it. */
static lt_shape needed_extent(const lt_node *node, const lt_shape *extent, int input) {
    lt_region region = lt_middle_region(&node->domain, extent), need;
    node->op->needs(node, &region, input, &need);
    return lt_region_extent(&need);
}

/* What all options with one granule have in common. */
typedef struct step_facts {
    lt_shape extent;
    int64_t granule;
    double input_bytes;   /* What one step reads or keeps waiting, apart from its packed operand. */
    double packed_blocks; /* The blocks of the packed operand that one step reads. */
} step_facts;

/* The algorithm decides the size of a packed operand and the time to pack it, so both count towards the choice. */
typedef struct packing {
    double block_bytes, kept_bytes;
    double seconds, moved_bytes; /* Totals over all tiles. */
} packing;

static step_facts step_of(const lt_analysis *analysis, const lt_pace_query *query, int64_t granule) {
    const lt_node *node = query->node;
    step_facts step = {.extent = query->extent, .granule = granule};
    if (query->axis != LT_NO_AXIS)
        step.extent.dims[query->axis] = granule;
    for (int i = 0; query->action == LT_COMPUTE && i < node->input_count; i++) {
        lt_shape need = needed_extent(node, &step.extent, i);
        if (node->inputs[i]->op->packs)
            step.packed_blocks += (double)lt_shape_elements(&need);
        else
            step.input_bytes += (double)lt_shape_elements(&need) * lt_dtype_bytes(node->inputs[i]->dtype);
    }
    const lt_node *waiting = query->action == LT_COMPUTE ? analysis->facts[node->id].waiting : NULL;
    if (waiting)
        step.input_bytes =
            fmax(step.input_bytes, (double)lt_node_bytes(waiting) * (double)lt_shape_elements(&step.extent) /
                                       (double)lt_max(lt_shape_elements(&node->domain), 1));
    return step;
}

static packing packing_of(const lt_analysis *analysis, const lt_pace_query *query, int algorithm) {
    for (int i = 0; query->action == LT_COMPUTE && i < query->node->input_count; i++) {
        const lt_node *pack = query->node->inputs[i];
        if (!pack->op->packs)
            continue;
        lt_shape need = needed_extent(query->node, &query->extent, i);
        lt_cost cost = {0};
        if (lt_shape_elements(&need) == 0 || !lt_extent_cost(pack, analysis->machine, &need, algorithm, &cost))
            break;
        double block_bytes = (double)cost.element_bytes;
        if (query->weights_kept && !pack->varies)
            return (packing){.kept_bytes = (double)lt_shape_elements(&pack->shape) * block_bytes};
        bool streams =
            query->axis != LT_NO_AXIS && analysis->facts[query->node->id].links[i].axis[query->axis] != LT_NO_AXIS;
        double times = !streams && lt_shape_equal(&need, &pack->shape) ? 1 : query->tiles;
        return (packing){block_bytes, 0, cost.seconds * times, (double)lt_shape_elements(&need) * block_bytes * times};
    }
    return (packing){0};
}

/* Fills in the task's own time and bytes, without those of its inputs. Returns false if the algorithm does not
 * apply. */
static bool try_option(const lt_analysis *analysis, const lt_pace_query *query, const lt_shape *step, int algorithm,
                       option *o) {
    const lt_node *node = query->node;
    if (!step_cost(analysis, query, step, algorithm, &o->cost))
        return false;
    double seconds = o->cost.seconds;
    double step_bytes = output_elements(node, step) * (double)o->cost.element_bytes;
    o->bytes = (double)o->cost.scratch_bytes + (query->stored ? 0 : step_bytes);
    if (query->axis != LT_NO_AXIS) {
        int64_t length = query->extent.dims[query->axis], granule = step->dims[query->axis];
        int64_t full_steps = length / granule;
        lt_shape rest = *step;
        rest.dims[query->axis] = length % granule;
        lt_cost last = {0};
        if (rest.dims[query->axis] > 0)
            step_cost(analysis, query, &rest, algorithm, &last);
        seconds = seconds * (double)full_steps + last.seconds;
        if (granule < length && !node->constant)
            seconds += lt_streaming_seconds(analysis->machine,
                                            output_elements(node, &query->extent) * (double)o->cost.element_bytes);
        if (granule < length && query->action == LT_COMPUTE && lt_node_sums(node, query->axis))
            o->bytes += output_elements(node, &query->extent) * node->op->carry_bytes;
    }
    o->seconds = seconds * query->tiles;
    return true;
}

typedef struct contest {
    double least[LT_PRICES];
    lt_pace *paces;
} contest;

/* False if the algorithm does not apply. */
static bool consider(const lt_analysis *analysis, const lt_pace_query *query, const step_facts *step, int algorithm,
                     const packing *pack, contest *c) {
    option o;
    if (!try_option(analysis, query, &step->extent, algorithm, &o))
        return false;
    double element_bytes = (double)o.cost.element_bytes, packed_bytes = step->packed_blocks * pack->block_bytes;
    double teams = fmax(query->teams, 1);
    double bytes = teams * (o.bytes + step->input_bytes) + packed_bytes + pack->kept_bytes;
    double seconds = o.seconds + pack->seconds + lt_traffic_seconds(analysis->machine, pack->moved_bytes, packed_bytes);
    if (!query->stored)
        seconds += lt_traffic_seconds(analysis->machine,
                                      output_elements(query->node, &query->extent) * element_bytes * query->tiles,
                                      output_elements(query->node, &step->extent) * element_bytes);
    const double *worth = analysis->machine->backend->device ? device_worth_bytes : worth_bytes;
    for (int price = 0; price < LT_PRICES; price++) {
        double total = seconds / teams + bytes * analysis->typical_seconds / worth[price];
        if (total < c->least[price]) {
            c->least[price] = total;
            c->paces[price] = (lt_pace){step->granule, (float)o.seconds, (float)o.cost.scratch_bytes,
                                        (float)element_bytes, algorithm};
        }
    }
    return true;
}

/* Granules are powers of two, so that those of a producer and its reader nest, or the whole length. */
static void find_paces(const lt_analysis *analysis, const lt_pace_query *query, lt_pace *paces) {
    contest c = {.paces = paces};
    for (int price = 0; price < LT_PRICES; price++)
        c.least[price] = INFINITY;
    bool free_choice = query->action == LT_COMPUTE && query->algorithm == LT_ANY_ALGORITHM;
    int first = (int)lt_max(query->algorithm, 0);
    int count = free_choice ? lt_algorithm_count(query->node, analysis->machine) : 1;
    packing packings[LT_MAX_ALGORITHMS];
    bool applies[LT_MAX_ALGORITHMS];
    for (int a = 0; a < count; a++) {
        packings[a] = packing_of(analysis, query, first + a);
        applies[a] = true;
    }
    int64_t length = query->axis == LT_NO_AXIS ? 1 : query->extent.dims[query->axis], whole = 1;
    while (whole < length)
        whole *= 2;
    int64_t least = query->axis == LT_NO_AXIS ? 1 : lt_ceil_div(query->node->domain.dims[query->axis], LT_MOST_PARTS);
    for (int64_t granule = whole; granule >= lt_clamp(least, 1, whole); granule /= 2) {
        step_facts step = step_of(analysis, query, lt_min(granule, length));
        for (int a = 0; a < count; a++)
            applies[a] = applies[a] && consider(analysis, query, &step, first + a, &packings[a], &c);
        /* Once halving has stopped paying even at the highest price, smaller granules only get worse. */
        if (c.paces[LT_PRICES - 1].granule > 2 * granule)
            break;
    }
}

#define TILE_FRACTIONS 16 /* Queries share an answer if their numbers of tiles agree to within one such fraction. */

static uint64_t key_of(const lt_analysis *analysis, const lt_pace_query *query) {
    uint64_t flags = (uint64_t)query->action << 3 | (uint64_t)query->saves << 2 | (uint64_t)query->stored << 1 |
                     (uint64_t)query->weights_kept;
    uint64_t key = lt_hash_with(analysis->facts[query->node->id].signature, (uint64_t)(query->tiles * TILE_FRACTIONS));
    key = lt_hash_with(key, (uint64_t)query->teams << 32 | flags << 16 | (uint64_t)(query->axis + 1) << 8 |
                                (uint64_t)(query->algorithm + 1));
    for (int axis = 0; axis < query->extent.rank; axis++)
        key = lt_hash_with(key, (uint64_t)query->extent.dims[axis]);
    return key | 1;
}

lt_pace lt_pace_for(lt_pacer *pacer, const lt_pace_query *query, int price) {
    uint64_t key = key_of(pacer->analysis, query);
    struct lt_pace_entry *entry = &pacer->entries[key >> 20 & pacer->mask];
    if (entry->key != key) {
        /* The answer must depend on the key alone, or the plan would depend on which query came first. */
        lt_pace_query rounded = *query;
        rounded.tiles = floor(query->tiles * TILE_FRACTIONS) / TILE_FRACTIONS;
        entry->key = key;
        lt_machine machine = lt_team_machine(pacer->analysis->machine, (int)lt_max(query->teams, 1));
        lt_analysis for_team = *pacer->analysis;
        for_team.machine = &machine;
        find_paces(&for_team, &rounded, entry->paces);
    }
    return entry->paces[price];
}

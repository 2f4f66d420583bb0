#include "plan/pacing.h"

#include <math.h>

#include "plan/walk.h"

/* At each price, the bytes that are worth as much as the whole time of a typical node. */
static const double worth_bytes[LT_PRICES] = {1e9, 100e6, 20e6, 4e6, 0.8e6, 0.1e6};

/* Measured on a file in the page cache. */
#define READ_CALL_SECONDS 0.5e-6
#define READ_BYTE_SECONDS 0.13e-9
#define WRITE_CALL_SECONDS 3e-6
#define WRITE_BYTE_SECONDS 0.5e-9

#define STEP_SECONDS 0.25e-6 /* the executor's own */
#define MEMORY_BYTE_SECONDS 0.1e-9
#define CACHE_BYTES 6e6

struct lt_pace_entry {
    uint64_t key;
    lt_pace paces[LT_PRICES];
};

/* One way to run a task. */
typedef struct option {
    double seconds, bytes;
    lt_cost cost; /* of a full step */
} option;

lt_status lt_pacer_make(const lt_survey *survey, lt_zone *zone, lt_pacer *pacer, lt_error *error) {
    int64_t count = 256;
    while (count < 8192 && count < 16 * (int64_t)survey->graph->node_count)
        count *= 2;
    *pacer = (lt_pacer){survey, LT_NEW(zone, struct lt_pace_entry, count), (uint64_t)count - 1};
    return pacer->entries ? LT_OK : lt_out_of_memory(error);
}

double lt_traffic_seconds(double moved_bytes, double buffer_bytes) {
    return moved_bytes * MEMORY_BYTE_SECONDS * buffer_bytes / (buffer_bytes + CACHE_BYTES);
}

double lt_spill_seconds(double bytes) {
    return bytes * (WRITE_BYTE_SECONDS + READ_BYTE_SECONDS);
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

static bool step_cost(const lt_survey *survey, const lt_pace_query *query, const lt_shape *extent, int algorithm,
                      lt_cost *cost) {
    const lt_node *node = query->node;
    *cost = (lt_cost){0};
    if (query->action == LT_COMPUTE && !node->op->cost(node, survey->machine, extent, algorithm, cost))
        return false;
    if (!node->op->packs)
        cost->element_bytes = lt_dtype_bytes(node->dtype);
    double bytes = output_elements(node, extent) * (double)cost->element_bytes;
    if (query->action == LT_LOAD) {
        double seconds = file_runs(&node->shape, extent) * READ_CALL_SECONDS + bytes * READ_BYTE_SECONDS;
        cost->seconds = seconds / fmin(sqrt(survey->machine->threads), 1 + seconds / 50e-6);
    }
    if (query->saves)
        cost->seconds += file_runs(&node->shape, extent) * WRITE_CALL_SECONDS + bytes * WRITE_BYTE_SECONDS;
    cost->seconds += STEP_SECONDS;
    return true;
}

/* What a region with this extent needs of an input, in the middle of the domain where no border clips it. */
static lt_shape needed_extent(const lt_node *node, const lt_shape *extent, int input) {
    lt_region region = {.rank = extent->rank}, need;
    for (int axis = 0; axis < extent->rank; axis++) {
        int64_t length = lt_max(extent->dims[axis], 1);
        region.lo[axis] = (node->domain.dims[axis] - extent->dims[axis]) / 2 / length * length;
        region.hi[axis] = region.lo[axis] + extent->dims[axis];
    }
    node->op->needs(node, &region, input, &need);
    return lt_region_extent(&need);
}

/* The algorithm decides the size of a packed operand and the time to pack it, so both count towards the choice. */
static void add_packing(const lt_survey *survey, const lt_pace_query *query, int input, const lt_shape *step_need,
                        int algorithm, option *o) {
    const lt_node *pack = query->node->inputs[input];
    lt_shape need = needed_extent(query->node, &query->extent, input);
    lt_cost cost = {0};
    if (lt_shape_elements(&need) == 0 || !pack->op->cost(pack, survey->machine, &need, algorithm, &cost))
        return;
    bool kept = query->weights_kept && pack->constant;
    bool streams = query->axis != LT_NO_AXIS && survey->facts[query->node->id].links[input].axis[query->axis] != LT_NO_AXIS;
    bool hoisted = !streams && lt_shape_equal(&need, &pack->shape);
    double bytes = (double)lt_shape_elements(kept ? &pack->shape : step_need) * (double)cost.element_bytes;
    double seconds = cost.seconds + lt_traffic_seconds((double)lt_shape_elements(&need) * (double)cost.element_bytes, bytes);
    o->bytes += bytes;
    o->seconds += kept ? 0 : seconds * (hoisted ? 1 : query->tiles);
}

/* The time and the bytes that the choice brings to the task's neighbours. */
static void add_inputs(const lt_survey *survey, const lt_pace_query *query, const lt_shape *step, int algorithm,
                       option *o) {
    const lt_node *node = query->node;
    for (int i = 0; query->action == LT_COMPUTE && i < node->input_count; i++) {
        lt_shape need = needed_extent(node, step, i);
        if (node->inputs[i]->op->packs)
            add_packing(survey, query, i, &need, algorithm, o);
        else
            o->bytes += (double)lt_shape_elements(&need) * lt_dtype_bytes(node->inputs[i]->dtype);
    }
}

/* The task's own time and bytes. */
static bool try_option(const lt_survey *survey, const lt_pace_query *query, const lt_shape *step, int algorithm,
                       option *o) {
    const lt_node *node = query->node;
    if (!step_cost(survey, query, step, algorithm, &o->cost))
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
            step_cost(survey, query, &rest, algorithm, &last);
        seconds = seconds * (double)full_steps + last.seconds;
        if (granule < length && query->action == LT_COMPUTE && lt_node_sums(node, query->axis))
            o->bytes += (double)lt_shape_elements(&node->shape) * node->op->carry_bytes;
    }
    o->seconds = seconds * query->tiles;
    return true;
}

static void consider(const lt_survey *survey, const lt_pace_query *query, int64_t granule, int algorithm, double *least,
                     lt_pace *paces) {
    lt_shape step = query->extent;
    if (query->axis != LT_NO_AXIS)
        step.dims[query->axis] = granule;
    option o;
    if (!try_option(survey, query, &step, algorithm, &o))
        return;
    lt_pace pace = {granule, (float)o.seconds, (float)o.cost.scratch_bytes, (float)o.cost.element_bytes, algorithm};
    add_inputs(survey, query, &step, algorithm, &o);
    double element_bytes = (double)o.cost.element_bytes;
    if (!query->stored)
        o.seconds += lt_traffic_seconds(output_elements(query->node, &query->extent) * element_bytes * query->tiles,
                                        output_elements(query->node, &step) * element_bytes);
    for (int price = 0; price < LT_PRICES; price++) {
        double total = o.seconds + o.bytes * survey->typical_seconds / worth_bytes[price];
        if (total < least[price]) {
            least[price] = total;
            paces[price] = pace;
        }
    }
}

/* Granules are powers of two, so that those of a producer and its reader nest, or the whole length. */
static void find_paces(const lt_survey *survey, const lt_pace_query *query, lt_pace *paces) {
    double least[LT_PRICES];
    for (int price = 0; price < LT_PRICES; price++)
        least[price] = INFINITY;
    int64_t length = query->axis == LT_NO_AXIS ? 1 : query->extent.dims[query->axis];
    bool free_choice = query->action == LT_COMPUTE && query->algorithm == LT_ANY_ALGORITHM;
    int first = (int)lt_max(query->algorithm, 0);
    int end = free_choice ? lt_op_algorithm_count(query->node->op) : first + 1;
    for (int algorithm = first; algorithm < end; algorithm++)
        for (int64_t granule = 1; granule < 2 * length; granule *= 2)
            consider(survey, query, lt_min(granule, length), algorithm, least, paces);
}

static uint64_t key_of(const lt_survey *survey, const lt_pace_query *query) {
    uint64_t flags = (uint64_t)query->action << 3 | (uint64_t)query->saves << 2 | (uint64_t)query->stored << 1 |
                     (uint64_t)query->weights_kept;
    uint64_t key = lt_mix(survey->facts[query->node->id].likeness, (uint64_t)(query->tiles * 16));
    key = lt_mix(key, flags << 16 | (uint64_t)(query->axis + 1) << 8 | (uint64_t)(query->algorithm + 1));
    for (int axis = 0; axis < query->extent.rank; axis++)
        key = lt_mix(key, (uint64_t)query->extent.dims[axis]);
    return key | 1;
}

lt_pace lt_pace_for(lt_pacer *pacer, const lt_pace_query *query, int price) {
    uint64_t key = key_of(pacer->survey, query);
    struct lt_pace_entry *entry = &pacer->entries[key >> 20 & pacer->mask];
    if (entry->key != key) {
        entry->key = key;
        find_paces(pacer->survey, query, entry->paces);
    }
    return entry->paces[price];
}

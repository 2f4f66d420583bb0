#include "backends/cpu/evaluate.h"

#include <string.h>

#include "backends/cpu/backend.h"

static lt_cost whole_cost(const lt_node *node) {
    lt_cost cost = {0};
    if (!lt_node_source(node) && lt_shape_elements(&node->shape) > 0)
        lt_extent_cost(node, &lt_reference_machine, &node->domain, 0, &cost);
    if (!node->op->packs)
        cost.element_bytes = lt_dtype_bytes(node->dtype);
    return cost;
}

static lt_view whole_view(const lt_node *node, void *values) {
    lt_region whole = lt_region_whole(&node->shape);
    return lt_view_dense(values, &whole,
                         node->op->packs ? whole_cost(node).element_bytes : lt_dtype_bytes(node->dtype));
}

static lt_status read_leaf(const lt_node *node, void *values, lt_error *error) {
    if (node->varies)
        return lt_fail(error, LT_ERROR_DATA, "a value is needed that depends on the data");
    lt_region whole = lt_region_whole(&node->shape);
    lt_view view = whole_view(node, values);
    lt_transfer transfer = {
        &lt_node_source(node)->storage, &node->shape, lt_dtype_bytes(node->dtype), &whole, &view, NULL};
    return lt_storage_read(&transfer, error);
}

static lt_status compute(const lt_node *node, void *const *inputs, void *values, int64_t scratch_bytes, lt_heap *heap,
                         lt_error *error) {
    lt_view views[LT_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        views[i] = whole_view(node->inputs[i], inputs[i]);
    lt_call call = {
        .node = node,
        .machine = &lt_reference_machine,
        .region = lt_region_whole(&node->domain),
        .inputs = views,
        .output = whole_view(node, values),
        .scratch = scratch_bytes ? lt_heap_alloc(heap, scratch_bytes) : NULL,
        .scratch_bytes = scratch_bytes,
    };
    if (scratch_bytes && !call.scratch)
        return lt_out_of_memory(error);
    lt_status status = lt_kernel_of(node, call.machine)->run(&call, error);
    if (scratch_bytes)
        lt_heap_free(heap, call.scratch, scratch_bytes);
    return status;
}

lt_status lt_evaluate_node(const lt_node *node, void *const *inputs, lt_zone *zone, void **values, lt_error *error) {
    lt_cost cost = whole_cost(node);
    int64_t elements = lt_shape_elements(&node->shape);
    *values = LT_NEW(zone, char, elements *cost.element_bytes);
    if (!*values)
        return lt_out_of_memory(error);
    if (elements == 0)
        return LT_OK;
    if (lt_node_source(node))
        return read_leaf(node, *values, error);
    return compute(node, inputs, *values, cost.scratch_bytes, zone->heap, error);
}

/* A node and all that it depends on, in descending order of id. It is usually a tiny part of a large graph. */
typedef struct cone {
    int *ids;
    int count, capacity;
} cone;

/* Where the id stands, or would have to. */
static int place_in(const cone *c, int id) {
    int low = 0, high = c->count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (c->ids[middle] > id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool add_to(cone *c, int id, lt_zone *work) {
    int at = place_in(c, id);
    if (at < c->count && c->ids[at] == id)
        return true;
    if (!(c->ids = lt_zone_grow(work, c->ids, c->count, &c->capacity, sizeof *c->ids)))
        return false;
    memmove(c->ids + at + 1, c->ids + at, (size_t)(c->count++ - at) * sizeof *c->ids);
    c->ids[at] = id;
    return true;
}

static lt_status find_cone(const lt_graph *graph, const lt_node *node, int64_t limit_bytes, lt_zone *work, cone *c,
                           lt_error *error) {
    int64_t bytes = 0;
    if (!add_to(c, node->id, work))
        return lt_out_of_memory(error);
    for (int at = 0; at < c->count; at++) {
        const lt_node *member = graph->nodes[c->ids[at]];
        int64_t element_bytes = member->op->packs ? whole_cost(member).element_bytes : lt_dtype_bytes(member->dtype);
        if ((bytes += lt_shape_elements(&member->shape) * element_bytes) > limit_bytes)
            return lt_fail(error, LT_ERROR_DATA, "a size or an index takes more than %lld bytes to compute",
                           (long long)limit_bytes);
        for (int i = 0; i < member->input_count; i++)
            if (!add_to(c, member->inputs[i]->id, work))
                return lt_out_of_memory(error);
    }
    return LT_OK;
}

static lt_status evaluate_cone(const lt_graph *graph, const lt_node *node, int64_t limit_bytes, lt_zone *work,
                               lt_zone *zone, void **values, lt_error *error) {
    cone c = {0};
    LT_TRY(find_cone(graph, node, limit_bytes, work, &c, error));
    void **results = LT_NEW(work, void *, c.count);
    if (!results)
        return lt_out_of_memory(error);
    for (int at = c.count - 1; at >= 0; at--) {
        const lt_node *member = graph->nodes[c.ids[at]];
        void *inputs[LT_MAX_INPUTS] = {0};
        for (int i = 0; i < member->input_count; i++)
            inputs[i] = results[place_in(&c, member->inputs[i]->id)];
        LT_TRY(lt_evaluate_node(member, inputs, at == 0 ? zone : work, &results[at], error));
    }
    *values = results[0];
    return LT_OK;
}

lt_status lt_evaluate(const lt_graph *graph, const lt_node *node, int64_t limit_bytes, lt_zone *zone, void **values,
                      lt_error *error) {
    lt_zone work = {.heap = zone->heap};
    lt_status status = evaluate_cone(graph, node, limit_bytes, &work, zone, values, error);
    lt_zone_release(&work);
    return status;
}

#include "backends/cpu/evaluate.h"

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

/* Marks `node` and all that it depends on, and returns their total size in bytes. Stops early once the total exceeds
 * `limit`. */
static int64_t mark_cone(const lt_graph *graph, const lt_node *node, int64_t limit, bool *marked) {
    int64_t bytes = 0;
    marked[node->id] = true;
    for (int id = node->id; id >= 0 && bytes <= limit; id--) {
        if (!marked[id])
            continue;
        const lt_node *member = graph->nodes[id];
        bytes += lt_shape_elements(&member->shape) * whole_cost(member).element_bytes;
        for (int i = 0; i < member->input_count; i++)
            marked[member->inputs[i]->id] = true;
    }
    return bytes;
}

static lt_status evaluate_cone(const lt_graph *graph, const lt_node *node, int64_t limit_bytes, lt_zone *work,
                               lt_zone *zone, void **values, lt_error *error) {
    bool *marked = LT_NEW(work, bool, node->id + 1);
    void **results = LT_NEW(work, void *, node->id + 1);
    if (!marked || !results)
        return lt_out_of_memory(error);
    if (mark_cone(graph, node, limit_bytes, marked) > limit_bytes)
        return lt_fail(error, LT_ERROR_DATA, "a size or an index takes more than %lld bytes to compute",
                       (long long)limit_bytes);
    for (int id = 0; id <= node->id; id++) {
        if (!marked[id])
            continue;
        const lt_node *member = graph->nodes[id];
        void *inputs[LT_MAX_INPUTS] = {0};
        for (int i = 0; i < member->input_count; i++)
            inputs[i] = results[member->inputs[i]->id];
        LT_TRY(lt_evaluate_node(member, inputs, member == node ? zone : work, &results[id], error));
    }
    *values = results[node->id];
    return LT_OK;
}

lt_status lt_evaluate(const lt_graph *graph, const lt_node *node, int64_t limit_bytes, lt_zone *zone, void **values,
                      lt_error *error) {
    lt_zone work = {.heap = zone->heap};
    lt_status status = evaluate_cone(graph, node, limit_bytes, &work, zone, values, error);
    lt_zone_release(&work);
    return status;
}

#include "passes/lowering/lowering.h"

#include <string.h>

#include "ops/elementwise/random.h"

lt_lowering *lt_lowering_new(const lt_model *model, lt_heap *heap) {
    lt_zone zone = {.heap = heap};
    lt_lowering *lowering = LT_NEW(&zone, lt_lowering, 1);
    if (!lowering)
        return NULL;
    lowering->model = model;
    lowering->zone = zone;
    lowering->scratch.heap = heap;
    lowering->seed_port = (lt_port){.slot = lt_port_count(model), .in_memory = true};
    lowering->slot_count = lowering->seed_port.slot + 1;
    lt_graph_init(&lowering->graph, heap);
    lowering->inputs = LT_NEW(&lowering->zone, lt_node *, model->input_count);
    lowering->layer_sizes = LT_NEW(&lowering->zone, lt_layer_size, model->layer_count);
    if (lowering->inputs && lowering->layer_sizes)
        return lowering;
    lt_lowering_free(lowering);
    return NULL;
}

void lt_lowering_free(lt_lowering *lowering) {
    if (!lowering)
        return;
    if (lowering->facts)
        lt_heap_free(lowering->zone.heap, lowering->facts, lowering->fact_capacity * (int64_t)sizeof(lt_node_facts));
    lt_graph_release(&lowering->graph);
    lt_zone_release(&lowering->scratch);
    lt_zone_release(&lowering->zone);
}

lt_status lt_lowering_outcome(lt_lowering *lowering, lt_error *error) {
    lt_error *failure = &lowering->graph.error;
    if (failure->status == LT_ERROR_DATA && lowering->conflict)
        lt_error_context(failure, "%s", lowering->conflict);
    if (failure->status != LT_OK)
        lt_error_context(failure, "%s", lowering->model->name);
    return lt_graph_status(&lowering->graph, error);
}

void *lt_lowering_array(lt_lowering *lowering, lt_zone *zone, int64_t count, size_t size) {
    void *array = lt_zone_array(zone, count, size);
    if (!array && lt_lowering_ok(lowering))
        lt_out_of_memory(&lowering->graph.error);
    return array;
}

lt_node_facts *lt_edit_facts(lt_lowering *lowering, const lt_node *node) {
    if (node->id < lowering->fact_capacity)
        return &lowering->facts[node->id];
    lt_heap *heap = lowering->zone.heap;
    int64_t old_bytes = lowering->fact_capacity * (int64_t)sizeof(lt_node_facts);
    int64_t bytes = lt_heap_rounded(lowering->graph.node_count * (int64_t)sizeof(lt_node_facts) * 3 / 2);
    lt_node_facts *facts = lt_heap_alloc(heap, bytes);
    if (!facts) {
        lt_out_of_memory(&lowering->graph.error);
        return NULL;
    }
    if (lowering->facts) {
        memcpy(facts, lowering->facts, (size_t)old_bytes);
        lt_heap_free(heap, lowering->facts, old_bytes);
    }
    lowering->facts = facts;
    lowering->fact_capacity = (int)(bytes / (int64_t)sizeof(lt_node_facts));
    return &facts[node->id];
}

lt_node *lt_lower_weight(lt_lowering *lowering, const lt_stored *tensor) {
    lt_graph *graph = &lowering->graph;
    lowering->weight_bytes += lt_stored_bytes(tensor);
    /* Operators evaluate some constant operands, but never one that comes from a slot. */
    if (lowering->shapes_only && !lt_stored_has_values(tensor))
        return lt_graph_input(graph, tensor->dtype, &tensor->shape,
                              (lt_port){.slot = lowering->slot_count++, .weight = true});
    if (lt_lowering_ok(lowering))
        lt_stored_require_values(tensor, &graph->error);
    return lt_graph_weight(graph, tensor->dtype, &tensor->shape, &tensor->storage);
}

lt_node *lt_draw(lt_lowering *lowering, int64_t stream, const lt_shape *shape) {
    if (!lowering->seed)
        lowering->seed = lt_graph_input(&lowering->graph, LT_I64, &(lt_shape){0}, lowering->seed_port);
    return lt_random(&lowering->graph, lowering->seed, stream == LT_NEXT_STREAM ? lowering->draws++ : (uint64_t)stream,
                     shape);
}

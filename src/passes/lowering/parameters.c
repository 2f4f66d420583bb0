#include "passes/lowering/parameters.h"

#include "ops/compose.h"
#include "ops/reduce/reduce.h"

static lt_node *mark_parameter(lt_lowering *lowering, lt_node *node, int parameter) {
    lt_node_facts *facts = node ? lt_edit_facts(lowering, node) : NULL;
    if (facts)
        facts->parameter = parameter + 1;
    return node;
}

/* The index of the parameter that `node` is a value of, or -1. */
static int parameter_at(const lt_lowering *lowering, const lt_node *node) {
    return lt_facts_of(lowering, node).parameter - 1;
}

static bool has_slot(const lt_training_request *request, int parameter) {
    return request->ports[parameter].slot != LT_NO_SLOT;
}

static lt_node *leaf_of(lt_lowering *lowering, int parameter) {
    const lt_training_request *request = lowering->training;
    lt_node **leaf = &lowering->forward->leaves[parameter];
    if (*leaf)
        return *leaf;
    const lt_shape *shape = &request->parameters->items[parameter].tensor.shape;
    lt_port port = request->ports[parameter];
    port.weight = true;
    lowering->weight_bytes += lt_shape_elements(shape) * (int64_t)sizeof(float);
    return *leaf = mark_parameter(lowering, lt_graph_input(&lowering->graph, LT_F32, shape, port), parameter);
}

lt_node *lt_lower_parameter(lt_lowering *lowering, int parameter) {
    const lt_stored *tensor = &lowering->training->parameters->items[parameter].tensor;
    return has_slot(lowering->training, parameter)
               ? lt_cast(&lowering->graph, leaf_of(lowering, parameter), tensor->dtype)
               : lt_lower_weight(lowering, tensor);
}

void lt_add_parameter_leaves(lt_lowering *lowering) {
    for (int i = 0; i < lowering->training->parameters->count; i++)
        if (has_slot(lowering->training, i))
            leaf_of(lowering, i);
}

/* ---- Running statistics ---- */

/* The index of the moving statistic that `running` is, or is a cast or a repetition of; or -1. */
static int statistic_behind(const lt_lowering *lowering, const lt_node *running) {
    const lt_node *node = running;
    while (parameter_at(lowering, node) < 0 && node->constant && node->input_count > 0)
        node = node->inputs[0];
    int parameter = parameter_at(lowering, node);
    if (parameter < 0 || !lowering->training->parameters->items[parameter].moves)
        return -1;
    int64_t elements = lt_shape_elements(&node->shape);
    return elements > 0 && lt_shape_elements(&running->shape) % elements == 0 ? parameter : -1;
}

static lt_node *blended(lt_graph *graph, lt_node *running, lt_node *observed, lt_blend blend) {
    running = lt_widened(graph, running);
    return lt_binary(graph, LT_FN_ADD, lt_affine(graph, running, blend.running, 0),
                     lt_affine(graph, lt_cast_like(graph, observed, running), blend.observed, 0));
}

/* An InstanceNorm that keeps statistics is exported as a BatchNorm with a copy of them for each sample. */
static lt_node *mean_of_copies(lt_graph *graph, lt_node *observed, const lt_shape *shape) {
    int64_t elements = lt_shape_elements(shape), copies = lt_shape_elements(&observed->shape) / elements;
    if (copies > 1)
        observed = lt_reduce(graph, LT_REDUCE_MEAN, lt_reshape(graph, observed, &(lt_shape){2, {copies, elements}}), 1);
    return lt_reshape(graph, observed, shape);
}

lt_node *lt_move_statistic(lt_lowering *lowering, lt_node *running, lt_node *observed, lt_blend blend) {
    lt_graph *graph = &lowering->graph;
    int parameter = statistic_behind(lowering, running);
    if (parameter < 0)
        return lt_cast_like(graph, blended(graph, running, observed, blend), running);
    lt_node **moved = &lowering->forward->moved[parameter];
    lt_node *before = *moved ? *moved : leaf_of(lowering, parameter);
    *moved = blended(graph, before, mean_of_copies(graph, observed, &before->shape), blend);
    lt_node *result =
        lt_shape_equal(&before->shape, &running->shape) ? *moved : blended(graph, running, observed, blend);
    return mark_parameter(lowering, lt_cast_like(graph, result, running), parameter);
}

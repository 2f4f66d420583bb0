#include "passes/lowering/readback.h"

#include "backends/cpu/evaluate.h"

lt_node *lt_best_known(const lt_lowering *lowering, lt_node *node) {
    lt_node *literal = node ? lt_facts_of(lowering, node).literal : NULL;
    return literal ? literal : node;
}

const void *lt_known_values(const lt_lowering *lowering, lt_node *node) {
    const lt_source *source = lt_node_source(lt_best_known(lowering, node));
    return source ? source->storage.memory : NULL;
}

static void learn(lt_lowering *lowering, const lt_node *node, const void *values) {
    lt_node *literal = lt_graph_literal(&lowering->graph, node->dtype, &node->shape, values);
    lt_node_facts *facts = literal ? lt_edit_facts(lowering, node) : NULL;
    if (facts) {
        literal->layer = node->layer;
        facts->literal = literal;
    }
}

void lt_learn_constant(lt_lowering *lowering, const lt_node *node, int64_t limit_bytes, lt_error *error) {
    void *values;
    if (lt_evaluate(&lowering->graph, node, limit_bytes, &lowering->scratch, &values, error) == LT_OK)
        learn(lowering, node, values);
}

/* If the node comes from a trained weight, the message names that weight, since freezing it would help. */
static void refuse_in_training(lt_lowering *lowering, const lt_node *node) {
    while (node->constant && node->varies && node->input_count > 0) {
        lt_node *const *input = node->inputs;
        while (!(*input)->varies)
            input++;
        node = *input;
    }
    int parameter = node->constant ? lt_facts_of(lowering, node).parameter - 1 : -1;
    if (parameter >= 0)
        lt_graph_fail(&lowering->graph, LT_ERROR_DATA,
                      "a size or an option of it comes from weight '%.200s', which therefore has to be frozen",
                      lowering->training->parameters->items[parameter].tensor.name);
    else
        lt_graph_fail(&lowering->graph, LT_ERROR_DATA,
                      "its sizes, options or branches depend on the data, and such a model cannot be trained");
}

bool lt_request_readback(lt_lowering *lowering, lt_node *node) {
    if (lowering->training) {
        refuse_in_training(lowering, node);
        return true;
    }
    lt_node_facts *facts = lt_edit_facts(lowering, node);
    if (!facts || facts->readback != LT_NOT_REQUESTED)
        return !facts || facts->readback == LT_REQUESTED;
    facts->readback = LT_REQUESTED;
    lt_readback *readbacks = lt_zone_grow(&lowering->zone, lowering->readbacks, lowering->readback_count,
                                          &lowering->readback_capacity, sizeof *readbacks);
    if (!readbacks) {
        lt_out_of_memory(&lowering->graph.error);
        return true;
    }
    lowering->readbacks = readbacks;
    readbacks[lowering->readback_count++] = (lt_readback){node, lowering->slot_count++};
    return true;
}

lt_status lt_supply_readback(lt_lowering *lowering, int slot, const void *values, lt_error *error) {
    /* A phase's readbacks have consecutive slots. */
    int64_t index = lowering->readback_count ? (int64_t)slot - lowering->readbacks[0].slot : -1;
    if (index < 0 || index >= lowering->readback_count)
        return lt_fail(error, LT_ERROR_USAGE, "slot %d is not a readback of this phase", slot);
    learn(lowering, lowering->readbacks[index].node, values);
    return lt_graph_status(&lowering->graph, error);
}

void lt_close_readbacks(lt_lowering *lowering) {
    for (int i = 0; i < lowering->readback_count; i++)
        lowering->facts[lowering->readbacks[i].node->id].readback = LT_PAST;
    lowering->readback_count = 0;
}

#include "passes/lowering/given.h"

#include "ops/copy/copy.h"

lt_shape lt_stored_shape(const lt_given *given) {
    lt_shape stored = given->shape;
    for (int axis = 0; given->column_major && axis < stored.rank; axis++)
        stored.dims[axis] = given->shape.dims[stored.rank - 1 - axis];
    return stored;
}

lt_node *lt_given_leaf(lt_graph *graph, const lt_given *given, int slot) {
    lt_shape stored = lt_stored_shape(given);
    return lt_graph_input(graph, given->dtype, &stored,
                          (lt_port){.slot = slot, .in_memory = given->in_memory, .on_device = given->on_device});
}

lt_node *lt_in_given_order(lt_graph *graph, const lt_given *given, lt_node *stored) {
    int order[LT_MAX_RANK];
    for (int axis = 0; axis < given->shape.rank; axis++)
        order[axis] = given->column_major ? given->shape.rank - 1 - axis : axis;
    return lt_transpose(graph, stored, order);
}

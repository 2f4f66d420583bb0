#include "graph/backend.h"

lt_status lt_check_kernels(const lt_backend *backend, const lt_graph *graph, const lt_node **lacking, lt_error *error) {
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        if (lt_node_source(node) || backend->find_kernel(node->op->kind))
            continue;
        *lacking = node;
        return lt_fail(error, LT_ERROR_DATA, "the backend '%s' has no kernel for the primitive '%s'", backend->name,
                       node->op->name);
    }
    return LT_OK;
}

int lt_algorithm_count(const lt_node *node, const lt_machine *machine) {
    const char *const *names = lt_kernel_of(node, machine)->algorithms;
    int count = 1;
    while (names && count < LT_MAX_ALGORITHMS && names[count])
        count++;
    return count;
}

const char *lt_algorithm_name(const lt_node *node, const lt_machine *machine, int algorithm) {
    const char *const *names = lt_kernel_of(node, machine)->algorithms;
    return names ? names[algorithm] : NULL;
}

bool lt_extent_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                    lt_cost *cost) {
    *cost = (lt_cost){0};
    return lt_kernel_of(node, machine)->cost(node, machine, extent, algorithm, cost);
}

bool lt_region_cost(const lt_node *node, const lt_machine *machine, const lt_region *region, int algorithm,
                    lt_cost *cost) {
    const lt_kernel *kernel = lt_kernel_of(node, machine);
    *cost = (lt_cost){0};
    if (kernel->region_cost) {
        kernel->region_cost(node, region, cost);
        return true;
    }
    lt_shape extent = lt_region_extent(region);
    return kernel->cost(node, machine, &extent, algorithm, cost);
}

double lt_copy_seconds(const lt_machine *machine, lt_direction direction, double runs, double bytes) {
    const lt_space *space = machine->backend->spill_space;
    return space ? space->copy_seconds(space, &machine->hardware, direction, runs, bytes) : 0;
}

double lt_traffic_seconds(const lt_machine *machine, double moved_bytes, double buffer_bytes) {
    const lt_backend *backend = machine->backend;
    return backend->traffic_seconds ? backend->traffic_seconds(&machine->hardware, moved_bytes, buffer_bytes) : 0;
}

double lt_streaming_seconds(const lt_machine *machine, double bytes) {
    const lt_backend *backend = machine->backend;
    return backend->streaming_seconds ? backend->streaming_seconds(&machine->hardware, bytes) : 0;
}

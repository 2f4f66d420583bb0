#include "backends/cpu/index/indices.h"

#include <inttypes.h>

#include "ops/index/index.h"

void lt_bounds_break(lt_index_bounds *bounds, int64_t index) {
    if (!atomic_exchange(&bounds->broken, true))
        bounds->culprit = index;
}

lt_status lt_bounds_status(lt_index_bounds *bounds, lt_error *error) {
    if (!atomic_load(&bounds->broken))
        return LT_OK;
    return lt_fail(error, LT_ERROR_DATA, "index %" PRId64 " is out of range for an axis of size %" PRId64,
                   bounds->culprit, bounds->size);
}

int lt_index_run_axis(const lt_node *node) {
    const lt_shape *indices = &node->inputs[1]->shape;
    int axis = indices->rank;
    while (axis - 1 > lt_index_attrs_of(node)->axis && indices->dims[axis - 1] == 1)
        axis--;
    return axis;
}

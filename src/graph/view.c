#include "graph/view.h"

lt_view lt_view_dense(void *data, const lt_region *region, int64_t element_bytes) {
    lt_view view = {.data = data, .rank = region->rank, .ring_axis = -1};
    int64_t stride = element_bytes;
    for (int axis = region->rank - 1; axis >= 0; axis--) {
        view.origin[axis] = region->lo[axis];
        view.stride[axis] = stride;
        stride *= lt_max(region->hi[axis] - region->lo[axis], 0);
    }
    return view;
}

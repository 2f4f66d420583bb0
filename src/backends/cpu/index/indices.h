/* Helpers for the kernels that follow indices from the data, and so have to check them. */
#ifndef LT_BACKENDS_CPU_INDEX_INDICES_H
#define LT_BACKENDS_CPU_INDEX_INDICES_H

#include <stdatomic.h>

#include "graph/graph.h"

/* Checks indices into an axis, on any number of threads at once. Set `size`, and leave the rest zero. */
typedef struct lt_index_bounds {
    int64_t size;
    atomic_bool broken; /* True once some index has been out of range. */
    int64_t culprit;    /* That index. */
} lt_index_bounds;

/* Records that `index` is out of range. */
void lt_bounds_break(lt_index_bounds *bounds, int64_t index);

/* Returns the index counted from the start of the axis. If it is out of range, records that and returns -1. */
static inline int64_t lt_bounds_resolve(lt_index_bounds *bounds, int64_t index) {
    int64_t resolved = index < 0 ? index + bounds->size : index;
    if (resolved >= 0 && resolved < bounds->size)
        return resolved;
    lt_bounds_break(bounds, index);
    return -1;
}

/* Fails if any index was out of range. Call it after the threads have finished. */
lt_status lt_bounds_status(lt_index_bounds *bounds, lt_error *error);

/* For a gather or a scatter, returns the first of the trailing axes along which the indices are broadcast. Each index
 * moves one contiguous run of elements over those axes. */
int lt_index_run_axis(const lt_node *node);

#endif

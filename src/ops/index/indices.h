/* What the primitives of index.h and detection.h share: checking the indices that they follow, and their types. */
#ifndef LT_OPS_INDEX_INDICES_H
#define LT_OPS_INDEX_INDICES_H

#include <stdatomic.h>

#include "backends/script/replay.h"
#include "ops/index/index.h"

/* Resolves indices into an axis of `size`, on any number of threads, and remembers one that was out of range. */
typedef struct lt_index_bounds {
    int64_t size;
    atomic_bool broken;
    int64_t culprit;
} lt_index_bounds;

void lt_bounds_break(lt_index_bounds *bounds, int64_t index);

/* The index counted from the start, or -1. */
static inline int64_t lt_bounds_resolve(lt_index_bounds *bounds, int64_t index) {
    int64_t resolved = index < 0 ? index + bounds->size : index;
    if (resolved >= 0 && resolved < bounds->size)
        return resolved;
    lt_bounds_break(bounds, index);
    return -1;
}

lt_status lt_bounds_status(lt_index_bounds *bounds, lt_error *error);

static inline const lt_index_attrs *lt_index_attrs_of(const lt_node *node) {
    return node->attrs;
}

/* Checks the axis, and that the second input holds int64 indices of the first's rank. */
lt_status lt_check_indices(const lt_node *node, lt_error *error);

/* The axes of size 1, a bit for each. */
unsigned lt_unit_axes(const lt_shape *shape);

/* The first of the trailing axes along which an index holds for a whole run of elements. */
int lt_index_run_axis(const lt_node *node);

/* The type in which sums and comparisons of `dtype` are done: float32, float64, int64 or uint64. */
lt_dtype lt_arithmetic_dtype(lt_dtype dtype);

/* The members of an lt_replay. The temporaries are those of following the second input's indices. */
void lt_describe_index(const lt_node *node, lt_describer *to);
int64_t lt_index_temporaries(const lt_node *node, const lt_region *region);

#endif

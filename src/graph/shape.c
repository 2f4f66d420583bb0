#include "graph/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

const char *lt_dtype_text(lt_dtype dtype) {
    static const char *const texts[] = {
        [LT_F32] = "float32", [LT_F64] = "float64", [LT_F16] = "float16", [LT_BF16] = "bfloat16", [LT_I8] = "int8",
        [LT_I16] = "int16",   [LT_I32] = "int32",   [LT_I64] = "int64",   [LT_U8] = "uint8",      [LT_U16] = "uint16",
        [LT_U32] = "uint32",  [LT_U64] = "uint64",  [LT_BOOL] = "bool",
    };
    return texts[dtype];
}

bool lt_shape_within(const lt_shape *shape, int64_t most) {
    if (shape->rank < 0 || shape->rank > LT_MAX_RANK)
        return false;
    int64_t elements = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->dims[axis];
        if (size < 0 || __builtin_mul_overflow(elements, lt_max(size, 1), &elements) || elements > most)
            return false;
    }
    return true;
}

bool lt_shape_equal(const lt_shape *a, const lt_shape *b) {
    if (a->rank != b->rank)
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->dims[axis] != b->dims[axis])
            return false;
    return true;
}

lt_shape lt_shape_squeezed(const lt_shape *shape) {
    lt_shape rest = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != 1)
            rest.dims[rest.rank++] = shape->dims[axis];
    return rest;
}

lt_shape_string lt_shape_text(const lt_shape *shape) {
    lt_shape_string result = {"scalar"};
    size_t used = 0;
    for (int axis = 0; axis < shape->rank && used < sizeof result.text; axis++)
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%" PRId64, axis ? "x" : "",
                                 shape->dims[axis]);
    return result;
}

bool lt_region_contains(const lt_region *outer, const lt_region *inner) {
    for (int axis = 0; axis < outer->rank; axis++)
        if (inner->lo[axis] < outer->lo[axis] || inner->hi[axis] > outer->hi[axis])
            return lt_region_empty(inner);
    return true;
}

void lt_region_include(lt_region *region, const lt_region *other) {
    for (int axis = 0; axis < region->rank; axis++) {
        region->lo[axis] = lt_min(region->lo[axis], other->lo[axis]);
        region->hi[axis] = lt_max(region->hi[axis], other->hi[axis]);
    }
}

void lt_region_intersect(lt_region *region, const lt_region *other) {
    for (int axis = 0; axis < region->rank; axis++) {
        region->lo[axis] = lt_max(region->lo[axis], other->lo[axis]);
        region->hi[axis] = lt_min(region->hi[axis], other->hi[axis]);
    }
}

void lt_shape_copy_clean(lt_shape *to, const lt_shape *from) {
    memset(to, 0, sizeof *to);
    to->rank = from->rank;
    memcpy(to->dims, from->dims, (size_t)from->rank * sizeof *to->dims);
}

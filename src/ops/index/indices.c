#include "ops/index/indices.h"

#include <inttypes.h>

#include "backends/script/sizes.h"
#include "ops/axis.h"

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

lt_status lt_check_indices(const lt_node *node, lt_error *error) {
    LT_TRY(lt_check_axis(node, lt_index_attrs_of(node)->axis, error));
    const lt_node *indices = node->inputs[1];
    int rank = node->inputs[0]->shape.rank;
    if (indices->dtype != LT_I64 || indices->shape.rank != rank)
        return lt_fail(error, LT_ERROR_DATA, "%s takes int64 indices of rank %d, not %s %s", node->op->name, rank,
                       lt_dtype_text(indices->dtype), lt_shape_text(&indices->shape).text);
    return LT_OK;
}

unsigned lt_unit_axes(const lt_shape *shape) {
    unsigned axes = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        axes |= (unsigned)(shape->dims[axis] == 1) << axis;
    return axes;
}

int lt_index_run_axis(const lt_node *node) {
    const lt_shape *indices = &node->inputs[1]->shape;
    int axis = indices->rank;
    while (axis - 1 > lt_index_attrs_of(node)->axis && indices->dims[axis - 1] == 1)
        axis--;
    return axis;
}

lt_dtype lt_arithmetic_dtype(lt_dtype dtype) {
    if (dtype == LT_F64 || dtype == LT_U64)
        return dtype;
    return lt_dtype_is_float(dtype) ? LT_F32 : LT_I64;
}

void lt_describe_index(const lt_node *node, lt_describer *to) {
    static const char *const combinations[] = {[LT_REPLACE] = "replace",
                                               [LT_COMBINE_ADD] = "sum",
                                               [LT_COMBINE_MUL] = "prod",
                                               [LT_COMBINE_MIN] = "amin",
                                               [LT_COMBINE_MAX] = "amax"};
    const lt_index_attrs *attrs = lt_index_attrs_of(node);
    lt_describe_integer(to, "axis", attrs->axis);
    lt_describe_integer(to, "largest", attrs->largest);
    to->word(to, "combination", combinations[attrs->combine]);
}

int64_t lt_index_temporaries(const lt_node *node, const lt_region *region) {
    return 3 * LT_WIDE_BYTES * lt_needed_elements(node, region, 1);
}

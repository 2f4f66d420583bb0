#include "ops/index/indices.h"

#include "ops/common.h"

lt_status lt_check_indices(const lt_node *node, lt_error *error) {
    LT_TRY(lt_check_axis(node, lt_index_attrs_of(node)->axis, error));
    const lt_node *indices = node->inputs[1];
    int rank = node->inputs[0]->shape.rank;
    if (indices->dtype != LT_I64 || indices->shape.rank != rank)
        return lt_fail(error, LT_ERROR_DATA, "%s takes int64 indices of rank %d, not %s %s", node->op->name, rank,
                       lt_dtype_text(indices->dtype), lt_shape_text(&indices->shape).text);
    return LT_OK;
}

#include "backends/cuda/kernels/formula/formula.h"

#include <string.h>

#include "ops/reduce/reduce.h"

static void take_expression(const lt_node *node, lt_cuda_formula *formula) {
    const lt_expression *expression = node->attrs;
    formula->term_count = expression->term_count;
    formula->results[0] = (uint8_t)(LT_FIRST_TERM + expression->term_count - 1);
    for (int i = 0; i < expression->term_count; i++) {
        const lt_term *term = &expression->terms[i];
        /* A cast in the middle of a forward expression comes from the model, which expects infinity from an overflow.
         */
        bool reports = term->function == LT_FN_CAST && term->dtype == LT_F16 &&
                       (node->backward || i == expression->term_count - 1);
        formula->terms[i] = (lt_cuda_term){term->function, term->dtype, .reports = reports};
        memcpy(formula->terms[i].operands, term->operands, sizeof term->operands);
    }
}

const lt_cuda_formula *lt_cuda_formula_of(const lt_node *node, lt_cuda_formula *room) {
    if (node->op != &lt_op_map && node->op != &lt_op_reduce)
        return node->attrs;
    *room = (lt_cuda_formula){.result_count = 1};
    if (node->op == &lt_op_map) {
        take_expression(node, room);
        return room;
    }
    const lt_reduce_attrs *attrs = node->attrs;
    room->reduces = true;
    room->reductions[0] = (uint8_t)attrs->reduction;
    room->axes = (uint8_t)attrs->axes;
    return room;
}

static void drop_entry(int64_t *entries, int rank, int axis) {
    memmove(entries + axis, entries + axis + 1, (size_t)(rank - 1 - axis) * sizeof *entries);
    entries[rank - 1] = 0;
}

lt_shape lt_cropped_shape(const lt_shape *input, const lt_crop *crop) {
    lt_shape shape = *input;
    if (crop->drops)
        drop_entry(shape.dims, shape.rank--, crop->axis);
    else if (crop->size > 0)
        shape.dims[crop->axis] = crop->size;
    return shape;
}

lt_region lt_operand_region(const lt_cuda_formula *formula, const lt_region *region) {
    lt_region result = *region;
    int axis = lt_stacking_axis(formula, region->rank);
    if (axis >= 0) {
        drop_entry(result.lo, result.rank, axis);
        drop_entry(result.hi, result.rank--, axis);
    }
    return result;
}

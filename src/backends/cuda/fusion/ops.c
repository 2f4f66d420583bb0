#include "backends/cuda/fusion/ops.h"

#include "backends/cuda/kernels/copy/tree.h"
#include "backends/cuda/kernels/formula/formula.h"
#include "backends/cuda/kernels/product/product.h"
#include "ops/conv/filter_gradient.h"
#include "ops/conv/geometry.h"
#include "ops/reduce/reduce.h"

/* ---- Formulas ---- */

static void stack_results(lt_shape *shape, int count) {
    shape->dims[shape->rank] = shape->dims[shape->rank - 1];
    shape->dims[shape->rank++ - 1] = count;
}

static lt_status formula_infer(lt_node *node, lt_error *error) {
    (void)error;
    const lt_cuda_formula *formula = node->attrs;
    for (int i = 0; i < node->input_count; i++) {
        lt_shape operand = lt_cropped_shape(&node->inputs[i]->shape, &formula->crops[i]);
        node->domain.rank = operand.rank;
        for (int axis = 0; axis < operand.rank; axis++)
            node->domain.dims[axis] = lt_max(node->domain.dims[axis], operand.dims[axis]);
    }
    node->shape = node->domain;
    for (int axis = 0; axis < node->shape.rank; axis++)
        node->shape.dims[axis] = formula->axes >> axis & 1 ? 1 : node->shape.dims[axis];
    if (formula->result_count > 1) {
        stack_results(&node->shape, formula->result_count);
        stack_results(&node->domain, formula->result_count);
    }
    node->dtype = formula->reduces ? LT_F32 : lt_formula_dtype(formula, node->inputs, formula->results[0]);
    return LT_OK;
}

static void formula_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    const lt_cuda_formula *formula = node->attrs;
    const lt_crop *crop = &formula->crops[input];
    const lt_shape *shape = &node->inputs[input]->shape;
    lt_region operands = lt_operand_region(formula, region);
    need->rank = shape->rank;
    for (int axis = 0, own = 0; axis < shape->rank; axis++) {
        bool cropped = crop->size > 0 && axis == crop->axis;
        int64_t start = cropped ? crop->start : 0, size = cropped ? crop->size : shape->dims[axis];
        need->lo[axis] = start + (size == 1 ? 0 : operands.lo[own]);
        need->hi[axis] = start + (size == 1 ? 1 : operands.hi[own]);
        own += !(cropped && crop->drops);
    }
}

const lt_op lt_op_fused_map = {
    .kind = LT_OP_FUSED_MAP,
    .name = "fused_map",
    .attrs_bytes = sizeof(lt_cuda_formula),
    .infer = formula_infer,
    .needs = formula_needs,
};

const lt_op lt_op_fused_sums = {
    .kind = LT_OP_FUSED_SUMS,
    .name = "fused_sums",
    .attrs_bytes = sizeof(lt_cuda_formula),
    .carry_bytes = LT_REDUCE_CARRY_BYTES,
    .infer = formula_infer,
    .needs = formula_needs,
};

/* ---- Copies ---- */

static lt_status copy_infer(lt_node *node, lt_error *error) {
    (void)error;
    const lt_tree_member *root = ((const lt_copy_tree *)node->attrs)->members;
    node->dtype = root->dtype;
    node->shape = lt_member_shape(root);
    return LT_OK;
}

static void copy_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    const lt_copy_tree *tree = node->attrs;
    const lt_tree_member *path[LT_TREE_MEMBERS];
    int depth = 0;
    for (const lt_tree_member *member = &tree->members[tree->leaves[input]]; member != tree->members;
         member = &tree->members[member->parent])
        path[depth++] = member;
    *need = *region;
    while (depth > 0 && !lt_region_empty(need))
        lt_tree_descend(tree, path[--depth], need);
    if (lt_region_empty(need))
        *need = (lt_region){.rank = node->inputs[input]->shape.rank};
}

const lt_op lt_op_fused_copy = {
    .kind = LT_OP_FUSED_COPY,
    .name = "fused_copy",
    .attrs_bytes = sizeof(lt_copy_tree),
    .infer = copy_infer,
    .needs = copy_needs,
};

/* ---- Products ---- */

static lt_status conv_infer(lt_node *node, lt_error *error) {
    const lt_conv_node_attrs *attrs = node->attrs;
    lt_shape weights = lt_usual_weights(&node->inputs[1]->shape);
    node->dtype = LT_F32;
    return lt_conv_output_shape(&attrs->conv, &node->inputs[0]->shape, &weights, &node->shape, error);
}

static void conv_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    lt_product product;
    lt_cuda_conv_product(node, &product);
    if (input == 1)
        lt_unpacked_weights_needs(&product, node, region, need);
    else
        lt_product_needs(&product, node, region, input, need);
}

const lt_op lt_op_unpacked_conv = {
    .kind = LT_OP_CONV,
    .name = "conv",
    .typing = LT_TYPES_CONVERTED,
    .attrs_bytes = sizeof(lt_conv_node_attrs),
    .infer = conv_infer,
    .needs = conv_needs,
};

static lt_status gradient_infer(lt_node *node, lt_error *error) {
    return lt_op_filter_gradient.infer(node, error);
}

static void gradient_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    if (input != LT_EARLIER_SUMS) {
        lt_op_filter_gradient.needs(node, region, input, need);
        return;
    }
    *need = *region;
    for (int axis = 0; axis < region->rank - 2; axis++)
        need->lo[axis] = 0, need->hi[axis] = 1;
}

const lt_op lt_op_summed_filter_gradient = {
    .kind = LT_OP_FILTER_GRADIENT,
    .name = "filter_gradient",
    .attrs_bytes = sizeof(lt_filter_gradient_attrs),
    .adds_in_place = true,
    .infer = gradient_infer,
    .needs = gradient_needs,
};

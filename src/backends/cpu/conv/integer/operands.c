#include "backends/cpu/conv/integer/operands.h"

#include "backends/cpu/product/operands.h"
#include "ops/conv/integer_product.h"

lt_integer_gemm lt_integer_gemm_of(const lt_integer_plan *plan, const lt_call *call) {
    const lt_node *node = call->node;
    const lt_integer_attrs *attrs = node->attrs;
    int32_t zero = attrs->input_zero ? (int32_t) * (const float *)call->inputs[attrs->input_zero].data : 0;
    int32_t flip = lt_integer_flip(plan, node);
    return (lt_integer_gemm){.segments = plan->segments,
                             .length = plan->length,
                             .terms = plan->product.taps * plan->product.inputs,
                             .source_zero = zero + (node->inputs[0]->dtype == LT_I8 ? flip : -flip),
                             .weight_shift = node->inputs[1]->inputs[0]->dtype == LT_U8 ? -0x80 : 0,
                             .requantising = attrs->requantising,
                             .output_type = node->dtype,
                             .residual_type = attrs->residual ? node->inputs[attrs->residual]->dtype : LT_U8};
}

static const float *vector_from(const lt_call *call, int input, int64_t column) {
    return input ? lt_view_at(&call->inputs[input], &column) : NULL;
}

void lt_select_integer_columns(const lt_integer_plan *plan, const lt_call *call, const int64_t *index, int64_t column,
                               int64_t end, lt_integer_gemm *gemm) {
    const lt_integer_attrs *attrs = call->node->attrs;
    lt_panels panels = lt_product_weights(&plan->product, call, index, column, end);
    int64_t in_panel = column % lt_product_series(&plan->product) % LT_PANEL;
    const int8_t *panel = (const int8_t *)(panels.data - in_panel);
    gemm->columns = panels.columns;
    gemm->weights = panel + in_panel * plan->kernels->terms * plan->kernels->weight_bytes;
    gemm->column_sums = (const int32_t *)(panel + lt_integer_weight_bytes(plan)) + in_panel;
    gemm->panel_bytes = panels.stride * (int64_t)sizeof(float);
    gemm->weight_zeros = vector_from(call, attrs->weight_zeros, column);
    gemm->scales = vector_from(call, attrs->scales, column);
    gemm->biases = vector_from(call, attrs->biases, column);
    gemm->output_offset = column;
}

#include "ops/product/epilogue.h"

int lt_epilogue_attach(const lt_epilogue *epilogue, lt_epilogue_attrs *attrs, lt_node *inputs[4]) {
    int count = 2;
    if (epilogue->bias)
        inputs[attrs->bias = count++] = epilogue->bias;
    if (epilogue->residual)
        inputs[attrs->residual = count++] = epilogue->residual;
    attrs->activation = (lt_activation){.function = epilogue->function,
                                        .rescaled = epilogue->rescaled,
                                        .gain = epilogue->gain,
                                        .offset = epilogue->offset,
                                        .leaky = epilogue->leaky,
                                        .clamped = epilogue->clamped,
                                        .slope = epilogue->slope,
                                        .low = epilogue->low,
                                        .high = epilogue->high};
    return count;
}

lt_epilogue lt_epilogue_of(const lt_node *node) {
    const lt_epilogue_attrs *attrs = node->attrs;
    return (lt_epilogue){.bias = attrs->bias ? node->inputs[attrs->bias] : NULL,
                         .residual = attrs->residual ? node->inputs[attrs->residual] : NULL,
                         .function = attrs->activation.function,
                         .rescaled = attrs->activation.rescaled,
                         .gain = attrs->activation.gain,
                         .offset = attrs->activation.offset,
                         .leaky = attrs->activation.leaky,
                         .slope = attrs->activation.slope,
                         .clamped = attrs->activation.clamped,
                         .low = attrs->activation.low,
                         .high = attrs->activation.high};
}

static lt_status check_addend(const lt_node *addend, const char *name, const lt_shape *shape, bool may_be_half,
                              lt_error *error) {
    if (!addend || ((addend->dtype == LT_F32 || (may_be_half && lt_dtype_is_half(addend->dtype))) &&
                    lt_shape_equal(&addend->shape, shape)))
        return LT_OK;
    return lt_fail(error, LT_ERROR_DATA, "the %s is %s %s, but must be float32 %s", name, lt_dtype_text(addend->dtype),
                   lt_shape_text(&addend->shape).text, lt_shape_text(shape).text);
}

lt_status lt_epilogue_check(const lt_node *node, lt_error *error) {
    lt_epilogue epilogue = lt_epilogue_of(node);
    lt_shape columns = {1, {node->shape.dims[node->shape.rank - 1]}};
    LT_TRY(check_addend(epilogue.bias, "bias", &columns, false, error));
    return check_addend(epilogue.residual, "residual", &node->shape, true, error);
}

void lt_epilogue_needs(const lt_epilogue_attrs *attrs, const lt_region *region, int input, lt_region *need) {
    int last = region->rank - 1;
    *need = input == attrs->bias ? (lt_region){.rank = 1, .lo = {region->lo[last]}, .hi = {region->hi[last]}} : *region;
}

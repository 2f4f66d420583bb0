#include "formats/onnx/operators/counterpart.h"

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/elementwise/map.h"

#define COUNTERPART_OPSET 23

static const lt_family *const families[] = {
    &lt_family_activation, &lt_family_arithmetic, &lt_family_convolution,   &lt_family_indexing,
    &lt_family_matrix,     &lt_family_pooling,    &lt_family_normalisation, &lt_family_quantised,
    &lt_family_reduction,  &lt_family_resizing,   &lt_family_slicing,       &lt_family_attention,
};

lt_node *lt_lower_with(lt_operation *op, const char *name, lt_node *const *operands, int count,
                       lt_onnx_attribute *attributes, int attribute_count) {
    lt_operation inner = *op;
    lt_onnx_node node = *op->node;
    inner.inputs_read = lt_operation_array(op, count + attribute_count, sizeof(bool));
    inner.input_forms = lt_operation_array(op, count, sizeof(lt_form));
    if (lt_stopped(op))
        return NULL;
    if (attributes) {
        node.attributes = (lt_onnx_attributes){attributes, attribute_count};
        inner.node = &node;
        inner.attributes_read = inner.inputs_read + count;
    }
    /* QLinearSoftmax says in an attribute which opset's meaning it has. */
    inner.opset = (int)lt_clamp(lt_attr_int(&inner, "opset", COUNTERPART_OPSET), 11, COUNTERPART_OPSET);
    inner.entry = lt_find_in_families(families, LT_COUNT(families), name, inner.opset);
    if (!LT_REQUIRE(op, inner.entry, "%s is not in opset %d", name, inner.opset))
        return NULL;
    inner.inputs = operands;
    inner.input_count = count;
    inner.entry->lower(&inner);
    op->deferred = inner.deferred;
    return lt_stopped(op) ? NULL : op->outputs[0];
}

lt_node *lt_lower_as(lt_operation *op, const char *name, lt_node *const *operands, int count) {
    return lt_lower_with(op, name, operands, count, NULL, 0);
}

/* A convolution lists its activation's parameters in one attribute, and FusedGemm has an attribute for each. */
lt_node *lt_fused_activation(lt_operation *op, lt_node *x) {
    static const char *const names[] = {
        "",    "Clip", "Relu",     "LeakyRelu", "Sigmoid",    "HardSigmoid",     "HardSwish",          "Tanh",
        "Elu", "Selu", "Softplus", "Softsign",  "ScaledTanh", "ThresholdedRelu", "ParametricSoftplus", NULL};
    static const char keys[][17] = {"activation_alpha", "activation_beta", "activation_gamma"};
    int chosen = lt_choice(op, "activation", names), listed, count = 0;
    const float *list = lt_attr_floats(op, "activation_params", &listed);
    float values[LT_COUNT(keys)];
    lt_onnx_attribute parameters[LT_COUNT(keys)];
    for (int i = 0; i < LT_COUNT(keys); i++) {
        if (i >= listed && !lt_attr_present(op, keys[i]))
            continue;
        values[i] = i < listed ? list[i] : lt_attr_float(op, keys[i], 0);
        const char *name = chosen == 1 && i < 2 ? (i ? "max" : "min") : strchr(keys[i], '_') + 1;
        parameters[count++] = (lt_onnx_attribute){name, &values[i], 1, LT_ATTRIBUTE_FLOAT};
    }
    return chosen ? lt_lower_with(op, names[chosen], &x, 1, parameters, count) : x;
}

lt_node *lt_fused_conv(lt_operation *op, lt_node *const *operands) {
    lt_node *y = lt_lower_as(op, "Conv", operands, 3), *addend = lt_operand(op, 3);
    if (y && addend && lt_require_broadcast(op, addend, "the addend", &y->shape))
        y = lt_binary(op->graph, LT_FN_ADD, y, addend);
    return lt_fused_activation(op, y);
}

#include "formats/onnx/operators/table.h"

#include "formats/onnx/operators/derived_families.h"

static const lt_family *const families[] = {
    &lt_family_convolution,
    &lt_family_activation,
    &lt_family_arithmetic,
    &lt_family_reshaping,
    &lt_family_slicing,
    &lt_family_indexing,
    &lt_family_generator,
    &lt_family_normalisation,
    &lt_family_pooling,
    &lt_family_matrix,
    &lt_family_reduction,
    &lt_family_resizing,
    &lt_family_detection,
    &lt_family_grid,
    &lt_family_einsum,
    &lt_family_attention,
    &lt_family_fourier,
    &lt_family_quantised,
    &lt_family_qlinear,
    &lt_family_random,
    &lt_family_foreign,
    &lt_family_recurrent,
    &lt_family_containers,
    &lt_family_deformable,
    &lt_family_experimental,
    &lt_family_features,
    &lt_family_trees,
    &lt_family_fused,
    &lt_family_fused_attention,
    &lt_family_linear_models,
    &lt_family_loss,
    &lt_family_nchwc,
    &lt_family_ordering,
    &lt_family_positions,
    &lt_family_quantised_weights,
};

const lt_operator *lt_operator_at(int index) {
    for (int i = 0; i < LT_COUNT(families) && index >= 0; index -= families[i++]->count)
        if (index < families[i]->count)
            return &families[i]->entries[index];
    return NULL;
}

const lt_operator *lt_operator_find(const char *name, int opset) {
    return lt_find_in_families(families, LT_COUNT(families), name, opset);
}

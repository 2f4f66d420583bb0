/* The table of operators is made of families, each in the file of its name. */
#ifndef LT_FORMATS_ONNX_OPERATORS_FAMILIES_H
#define LT_FORMATS_ONNX_OPERATORS_FAMILIES_H

#include <string.h>

#include "formats/onnx/lowering/operation.h"

typedef struct lt_family {
    const lt_operator *entries;
    int count;
} lt_family;

/* The usual entry: it holds from `opset` to the newest. */
#define LT_OPERATOR(name, opset, min_inputs, max_inputs, lower, variant, note)                                         \
    { name, opset, LT_ANY_COUNT, min_inputs, max_inputs, lower, variant, note }

/* An operator of ONNX Runtime's own. The version of the default domain, which may be missing, has no bearing on it. */
#define LT_CONTRIBUTED(name, min_inputs, max_inputs, lower, variant, note)                                             \
    LT_OPERATOR("com.microsoft." name, 0, min_inputs, max_inputs, lower, variant, note)

extern const lt_family lt_family_activation, lt_family_arithmetic, lt_family_attention, lt_family_containers,
    lt_family_convolution, lt_family_deformable, lt_family_detection, lt_family_einsum, lt_family_features,
    lt_family_foreign, lt_family_fourier, lt_family_generator, lt_family_grid, lt_family_indexing,
    lt_family_linear_models, lt_family_matrix, lt_family_normalisation, lt_family_ordering, lt_family_pooling,
    lt_family_positions, lt_family_quantised, lt_family_random, lt_family_recurrent, lt_family_reduction,
    lt_family_reshaping, lt_family_resizing, lt_family_slicing, lt_family_trees;

/* The entry for an operator in this opset, or NULL if none of the families has one. */
static inline const lt_operator *lt_find_in_families(const lt_family *const *families, int count, const char *name,
                                                     int opset) {
    for (int i = 0; i < count; i++)
        for (const lt_operator *entry = families[i]->entries; entry < families[i]->entries + families[i]->count;
             entry++)
            if (strcmp(entry->name, name) == 0 && entry->first_opset <= opset && opset <= entry->last_opset)
                return entry;
    return NULL;
}

#endif

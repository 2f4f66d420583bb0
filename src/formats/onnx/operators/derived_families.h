/* The families that are written in terms of those in families.h. */
#ifndef LT_FORMATS_ONNX_OPERATORS_DERIVED_FAMILIES_H
#define LT_FORMATS_ONNX_OPERATORS_DERIVED_FAMILIES_H

#include "formats/onnx/operators/families.h"

extern const lt_family lt_family_experimental, lt_family_fused, lt_family_fused_attention, lt_family_loss,
    lt_family_nchwc, lt_family_qlinear, lt_family_quantised_weights;

#endif

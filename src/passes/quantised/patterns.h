/* Recognises 8-bit quantisation in a graph. Every quantised operator is lowered to the maps of
 * ops/elementwise/quantise.h around a float32 operator, as in ONNX's QDQ format. "Codes" are the stored integers:
 *
 *   dequantise(codes) = (cast(codes) - zero) * scale        quantise(x) = cast(round(x / scale) + zero)
 *
 * A scale of 1 or a zero point of 0 may be absent, because lt_simplify has removed its map. */
#ifndef LT_PASSES_QUANTISED_PATTERNS_H
#define LT_PASSES_QUANTISED_PATTERNS_H

#include "ops/elementwise/quantise.h"
#include "passes/rewrite.h"

/* Per-tensor quantisation parameters whose values are known before the run. */
typedef struct lt_qparams {
    lt_dtype dtype; /* The type of the codes. */
    float scale;    /* It is positive and finite. */
    float zero;     /* It is a whole number in the range of the codes. */
} lt_qparams;

/* Returns true, and fills in `x`, if `node` dequantises 8-bit codes with zero points that are themselves valid codes.
 */
bool lt_match_dequantise(const lt_node *node, lt_quantised *x);

/* If `node` quantises a tensor with known per-tensor parameters, sets `qparams` and returns that tensor. Otherwise
 * returns NULL. */
lt_node *lt_match_quantise(const lt_node *node, lt_qparams *qparams);

/* Returns true, and sets `qparams`, if `x` has known per-tensor parameters. */
bool lt_qparams_of(const lt_quantised *x, lt_qparams *qparams);

/* True if each node on the path from `operand` to `reader`, including `operand`, has no use but the next node on the
 * path. Both are nodes of the old graph, and following first inputs from `reader` must lead to `operand`. */
bool lt_feeds_only(const lt_rewrite *rewrite, const lt_node *operand, const lt_node *reader);

/* True if the graph has a product whose weights come from 8-bit codes, and has no backward pass. */
bool lt_has_quantised_products(const lt_graph *graph);

static inline float lt_lowest_code(lt_dtype dtype) {
    return dtype == LT_I8 ? INT8_MIN : 0;
}

static inline float lt_highest_code(lt_dtype dtype) {
    return dtype == LT_I8 ? INT8_MAX : UINT8_MAX;
}

#endif

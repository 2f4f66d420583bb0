/* Recognises the maps of ops/quantise.h, for 8-bit codes. Simplifying has dropped any scale of 1 and zero point of 0.
 */
#ifndef LT_PASSES_CODES_H
#define LT_PASSES_CODES_H

#include "ops/elementwise/quantise.h"
#include "passes/rewrite.h"

/* One scale and one zero point for a whole tensor, both known. The scale is positive and finite. */
typedef struct lt_coding {
    lt_dtype dtype;
    float scale, zero;
} lt_coding;

/* Whether `node` dequantises. The zero points are then numbers of the codes' type. */
bool lt_dequantises(const lt_node *node, lt_quantised *x);

/* False unless `x` has such a coding. */
bool lt_coding_of(const lt_quantised *x, lt_coding *coding);

/* What `node` quantises with such a coding, or NULL. */
lt_node *lt_quantised_operand(const lt_node *node, lt_coding *coding);

/* Whether only `reader` depends on `operand`, which it reaches through first inputs. Both are nodes of `from`. */
bool lt_feeds_only(const lt_rewrite *rewrite, const lt_node *operand, const lt_node *reader);

static inline float lt_lowest_code(lt_dtype dtype) {
    return dtype == LT_I8 ? INT8_MIN : 0;
}

static inline float lt_highest_code(lt_dtype dtype) {
    return dtype == LT_I8 ? INT8_MAX : UINT8_MAX;
}

#endif

/* What the files of the integer product share. */
#ifndef LT_OPS_INTEGER_PARTS_H
#define LT_OPS_INTEGER_PARTS_H

#include "ops/integer_product.h"
#include "ops/product.h"

enum { LT_INTEGER_PAIRS, LT_INTEGER_QUADS, LT_INTEGER_WINOGRAD_LINE, LT_INTEGER_WINOGRAD, LT_INTEGER_ALGORITHMS };

/* Those of the packing node. */
typedef struct lt_integer_layout {
    lt_conv_attrs conv;
    int64_t form; /* as wide as the rest, so that attributes compare as bytes */
} lt_integer_layout;

typedef struct lt_integer_attrs {
    int input_zero, weight_zeros, scales, biases, residual; /* which inputs; 0 for none */
    lt_dtype dtype;
    lt_requantising requantising;
} lt_integer_attrs;

/* A product as one algorithm sees it. Its depth comes in segments, each of which lies together in a window of the
 * input, and is filled up to whole steps with weights of zero. */
typedef struct lt_integer_plan {
    lt_product product;
    const lt_integer_kernels *kernels;
    int64_t joined_taps; /* in each segment: all along the last axis, or one */
    int64_t segments, length;
    int64_t lines, outputs, points; /* of a row, whose outputs are those in one line: 1 but for Winograd's algorithm */
    int64_t steps;                  /* of one segment at one point */
} lt_integer_plan;

extern const lt_op lt_op_pack_integers;

/* The product that a packing node serves, but for the leading axes of matrices. */
void lt_integer_describe(const lt_node *pack, lt_product *product);

/* Fills in the rest, given plan->product. False where the algorithm does not apply. */
bool lt_integer_choose(const lt_node *pack, const lt_machine *machine, int algorithm, lt_integer_plan *plan);

/* The bytes of a panel before its column sums. */
static inline int64_t lt_integer_weight_bytes(const lt_integer_plan *plan) {
    int64_t step_bytes = (int64_t)LT_PANEL * plan->kernels->terms * plan->kernels->weight_bytes;
    return lt_round_up(plan->points * plan->segments * plan->steps * step_bytes, LT_ALIGNMENT);
}

void lt_integer_cost(const lt_integer_plan *plan, const lt_node *node, const lt_machine *machine,
                     const lt_shape *extent, lt_cost *cost);
void lt_integer_run(const lt_integer_plan *plan, const lt_call *call);

#endif

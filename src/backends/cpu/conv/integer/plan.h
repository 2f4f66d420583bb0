/* The CPU's algorithms for an integer product, and how each of them lays out the depth of the sums. */
#ifndef LT_BACKENDS_CPU_CONV_INTEGER_PLAN_H
#define LT_BACKENDS_CPU_CONV_INTEGER_PLAN_H

#include "backends/cpu/kernels/integer.h"
#include "graph/backend.h"
#include "ops/conv/integer_product.h"

enum { LT_INTEGER_PAIRS, LT_INTEGER_QUADS, LT_INTEGER_WINOGRAD_LINE, LT_INTEGER_WINOGRAD, LT_INTEGER_ALGORITHMS };

/* A product as one algorithm sees it. This plan is private to the kernel, and unrelated to lt_plan. The depth, which is
 * the axis that is summed, is cut into segments. Each segment is contiguous in the copied window of the input, and is
 * padded to whole steps with weights of zero. A step is the few terms that one instruction multiplies. */
typedef struct lt_integer_plan {
    lt_product product;
    const lt_integer_kernels *kernels;
    int64_t joined_taps; /* The taps in a segment: either all those along a line, or one. */
    int64_t segments, length;

    /* In Winograd's algorithm a row is a tile of `lines` by `outputs` pixels, with `points` products. Otherwise all
     * three are 1. */
    int64_t lines, outputs, points;

    int64_t steps; /* The number of steps in one segment, at one point. */
} lt_integer_plan;

/* Fills in the rest of a plan whose product is set. Returns false if the algorithm does not apply. */
bool lt_integer_choose(const lt_machine *machine, int algorithm, lt_integer_plan *plan);

/* The plan of the plain panels from which Winograd's panels are made. They have a segment for each tap. */
lt_integer_plan lt_integer_untransformed(lt_integer_plan plan, lt_isa isa);

/* Unsigned weights are packed as signed ones, which gives them a zero point too. */
static inline bool lt_has_weight_zeros(const lt_node *product) {
    return ((const lt_integer_attrs *)product->attrs)->weight_zeros || product->inputs[1]->inputs[0]->dtype == LT_U8;
}

/* Returns the taps at which segments start. Joined taps count as one. */
lt_region lt_integer_segments(const lt_integer_plan *plan);

/* The bytes of a panel before its column sums. */
static inline int64_t lt_integer_weight_bytes(const lt_integer_plan *plan) {
    int64_t step_bytes = (int64_t)LT_PANEL * plan->kernels->terms * plan->kernels->weight_bytes;
    return lt_round_up(plan->points * plan->segments * plan->steps * step_bytes, LT_ALIGNMENT);
}

#endif

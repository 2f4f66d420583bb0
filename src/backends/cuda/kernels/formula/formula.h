/* A formula is what a kernel evaluates for each element: a map's expression, with room for more terms, for inputs that
 * are cropped, and for several results that are each reduced. It is the attributes of a fused map and of fused sums,
 * and a plain map or reduction has one too. */
#ifndef LT_BACKENDS_CUDA_KERNELS_FORMULA_FORMULA_H
#define LT_BACKENDS_CUDA_KERNELS_FORMULA_FORMULA_H

#include "ops/elementwise/expression.h"

#define LT_FORMULA_TERMS 48
#define LT_FORMULA_RESULTS 4

/* An operand is its input, or `size` of the input's indices from `start` on along one axis. */
typedef struct lt_crop {
    int64_t start, size; /* The size is 0 if the operand is the whole input. */
    int32_t axis;
    int32_t drops; /* True if the size is 1, and the operand lacks the axis. */
} lt_crop;

/* Values are numbered as in an lt_expression. */
typedef struct lt_cuda_term {
    uint8_t function, dtype, operands[3];
    uint8_t reports; /* True for a cast to float16 whose overflow is a fault. */
} lt_cuda_term;

/* The operands have one rank, and their axes of size 1 are broadcast. Without reductions, the one result is the output.
 * Several reduced results are stacked along a new axis of the output, which comes before the last. */
typedef struct lt_cuda_formula {
    lt_crop crops[LT_MAX_INPUTS];
    lt_cuda_term terms[LT_FORMULA_TERMS];
    uint8_t results[LT_FORMULA_RESULTS];    /* values */
    uint8_t reductions[LT_FORMULA_RESULTS]; /* an lt_reduction for each, if it `reduces` */
    uint8_t term_count, result_count, reduces;
    uint8_t axes; /* Bit i is set if axis i of the operands is reduced. */
    uint8_t unused[4];
} lt_cuda_formula;

/* The node is a map, a reduction, a fused map or fused sums. The result may point to `room`. */
const lt_cuda_formula *lt_cuda_formula_of(const lt_node *node, lt_cuda_formula *room);

lt_shape lt_cropped_shape(const lt_shape *input, const lt_crop *crop);

static inline lt_dtype lt_formula_dtype(const lt_cuda_formula *formula, lt_node *const *inputs, int value) {
    return value < LT_FIRST_TERM ? inputs[value]->dtype : formula->terms[value - LT_FIRST_TERM].dtype;
}

/* The axis of a node's domain along which its results are stacked, or -1. */
static inline int lt_stacking_axis(const lt_cuda_formula *formula, int rank) {
    return formula->result_count > 1 ? rank - 2 : -1;
}

/* Returns the region of the operands for a region of the node's domain. */
lt_region lt_operand_region(const lt_cuda_formula *formula, const lt_region *region);

#endif

/* What a convolution or a matrix product does to its sums while they are in registers, in the order of the fields.
 * All zeros does nothing. */
#ifndef LT_OPS_EPILOGUE_H
#define LT_OPS_EPILOGUE_H

#include "backends/cpu/kernels/gemm.h"
#include "backends/script/replay.h"
#include "graph/backend.h"

typedef struct lt_epilogue {
    lt_node *bias;        /* NULL, or a vector to add along the last axis */
    lt_node *residual;    /* NULL, or a tensor of the output's shape to add */
    lt_function function; /* 0, or one for which lt_function_activates holds */
    bool leaky;           /* multiply negative values by `slope` */
    float slope;
    bool clamped; /* limit to [low, high]; NaN stays NaN */
    float low, high;
} lt_epilogue;

/* How a node keeps its epilogue. The bias and the residual are inputs, after the two operands of the product. */
typedef struct lt_epilogue_attrs {
    int bias, residual; /* which inputs; 0 for none */
    lt_activation activation;
} lt_epilogue_attrs;

/* Fills `attrs`, which comes zeroed, and `inputs` from the third on. Returns the number of inputs. */
int lt_epilogue_attach(const lt_epilogue *epilogue, lt_epilogue_attrs *attrs, lt_node *inputs[4]);

lt_epilogue lt_epilogue_of(const lt_node *node, const lt_epilogue_attrs *attrs);

/* Checks the bias and the residual against node->shape. */
lt_status lt_epilogue_check(const lt_node *node, const lt_epilogue_attrs *attrs, lt_error *error);

/* `input` is the bias or the residual. */
void lt_epilogue_needs(const lt_epilogue_attrs *attrs, const lt_region *region, int input, lt_region *need);

/* What its function adds to the time of a call. */
double lt_epilogue_seconds(const lt_epilogue_attrs *attrs, const lt_machine *machine, const lt_shape *extent);

/* The bias from `column` on, or NULL. */
const float *lt_epilogue_bias(const lt_epilogue_attrs *attrs, const lt_call *call, int64_t column);

/* The members of an lt_replay, for a node whose attributes begin with an lt_epilogue_attrs. */
void lt_describe_epilogue(const lt_node *node, lt_describer *to);
int64_t lt_epilogue_temporaries(const lt_node *node, const lt_region *region);

#endif

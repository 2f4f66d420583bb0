/* The epilogue: the elementwise work that is fused into a convolution or a matrix product. */
#ifndef LT_OPS_PRODUCT_EPILOGUE_H
#define LT_OPS_PRODUCT_EPILOGUE_H

#include "graph/graph.h"
#include "ops/product/activation.h"

/* These steps are applied to each sum in float32, in the order of the members. An epilogue of all zeros does nothing.
 */
typedef struct lt_epilogue {
    lt_node *bias;        /* NULL, or a float32 vector with one addend for each output channel. */
    lt_node *residual;    /* NULL, or a tensor of the output's shape to add. It may be kept in 16 bits. */
    lt_function function; /* 0 for none, or a function for which lt_function_activates holds. */
    bool rescaled;        /* True if the result of `function`, which is then set, becomes result * gain + offset. */
    float gain, offset;
    bool leaky; /* True if negative values are multiplied by `slope`. */
    float slope;
    bool clamped; /* True if values are limited to [low, high]. NaN stays NaN. */
    float low, high;
} lt_epilogue;

/* An epilogue as a node stores it. The attributes of a convolution and of a matrix product begin with this struct. */
typedef struct lt_epilogue_attrs {
    int bias, residual; /* Indices into the node's inputs, which follow the two operands. 0 stands for none. */
    lt_activation activation;
} lt_epilogue_attrs;

/* Fills in `attrs`, which comes zeroed, and `inputs` from the third on. Returns the number of inputs. */
int lt_epilogue_attach(const lt_epilogue *epilogue, lt_epilogue_attrs *attrs, lt_node *inputs[4]);

/* The inverse of lt_epilogue_attach. */
lt_epilogue lt_epilogue_of(const lt_node *node);

/* Checks the bias and the residual against node->shape. */
lt_status lt_epilogue_check(const lt_node *node, lt_error *error);

/* Serves as `needs` where `input` is the bias or the residual. */
void lt_epilogue_needs(const lt_epilogue_attrs *attrs, const lt_region *region, int input, lt_region *need);

#endif

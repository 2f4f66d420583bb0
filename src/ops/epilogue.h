/* What a convolution or a matrix product does to its sums while they are in registers, in the order of the fields.
 * All zeros does nothing. */
#ifndef LT_OPS_EPILOGUE_H
#define LT_OPS_EPILOGUE_H

#include "graph/graph.h"

typedef struct lt_epilogue {
    lt_node *bias;     /* NULL, or a vector to add along the last axis */
    lt_node *residual; /* NULL, or a tensor of the output's shape to add */
    bool leaky;        /* multiply negative values by `slope` */
    float slope;
    bool clamped; /* limit to [low, high]; NaN stays NaN */
    float low, high;
} lt_epilogue;

#endif

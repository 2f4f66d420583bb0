/* The activation of a convolution or a matrix product, in the form that nodes and kernels share. */
#ifndef LT_OPS_PRODUCT_ACTIVATION_H
#define LT_OPS_PRODUCT_ACTIVATION_H

#include "ops/elementwise/function.h"

/* The members have the meaning of those in lt_epilogue. The flags fill whole words, since attributes may have no
 * padding. */
typedef struct lt_activation {
    lt_function function;
    short rescaled, leaky;
    int clamped;
    float gain, offset, slope, low, high;
} lt_activation;

#endif

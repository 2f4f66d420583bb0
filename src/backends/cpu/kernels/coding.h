/* Kernels that do all the steps of quantising or of dequantising in one pass, with the same roundings. Their operands
 * are the values, the scales, and the zero points or NULL. Each has an element for every result. */
#ifndef LT_BACKENDS_CPU_KERNELS_CODING_H
#define LT_BACKENDS_CPU_KERNELS_CODING_H

#include "backends/cpu/kernels/functions.h"

/* The first of each pair is for uint8, and the second for int8. */
typedef struct lt_coding_kernels {
    lt_function_kernel dequantise[2]; /* (cast(codes) - zero) * scale */
    lt_function_kernel quantise[2];   /* cast(round(x / scale) + zero) */
} lt_coding_kernels;

LT_DECLARE_TABLES(lt_coding_kernels, lt_coding_kernels);

#endif

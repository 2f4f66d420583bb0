/* Packs the right operand of a matrix product into panels of [depth][LT_PANEL]. */
#ifndef LT_BACKENDS_CPU_MATMUL_PACK_MATRIX_H
#define LT_BACKENDS_CPU_MATMUL_PACK_MATRIX_H

#include "graph/backend.h"

extern const lt_kernel lt_cpu_pack_matrix;

#endif

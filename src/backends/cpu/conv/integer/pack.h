/* Packs 8-bit weights into the panels of kernels/integer.h. Unsigned weights are made signed by subtracting 128. */
#ifndef LT_BACKENDS_CPU_CONV_INTEGER_PACK_H
#define LT_BACKENDS_CPU_CONV_INTEGER_PACK_H

#include "graph/backend.h"

extern const lt_kernel lt_cpu_pack_integers;

#endif

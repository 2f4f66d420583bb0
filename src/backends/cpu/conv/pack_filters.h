/* Packs a convolution's weights into panels for the direct algorithm, or transforms them for a Winograd algorithm. */
#ifndef LT_BACKENDS_CPU_CONV_PACK_FILTERS_H
#define LT_BACKENDS_CPU_CONV_PACK_FILTERS_H

#include "graph/backend.h"

extern const lt_kernel lt_cpu_pack_filters;

#endif

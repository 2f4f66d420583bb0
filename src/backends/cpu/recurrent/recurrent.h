#ifndef LT_BACKENDS_CPU_RECURRENT_RECURRENT_H
#define LT_BACKENDS_CPU_RECURRENT_RECURRENT_H

#include "graph/backend.h"

/* It serves both the layer and its gradient. */
extern const lt_kernel lt_cpu_recurrent;

#endif

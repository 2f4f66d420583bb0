/* The CPU's kernels for attention and its gradient. */
#ifndef LT_BACKENDS_CPU_ATTENTION_ATTENTION_H
#define LT_BACKENDS_CPU_ATTENTION_ATTENTION_H

#include "graph/backend.h"

extern const lt_kernel lt_cpu_attention, lt_cpu_attention_gradient;

#endif

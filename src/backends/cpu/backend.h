/* The backend that computes on the host's own cores. It has a kernel for every primitive. */
#ifndef LT_BACKENDS_CPU_BACKEND_H
#define LT_BACKENDS_CPU_BACKEND_H

#include "graph/backend.h"

extern const lt_backend lt_cpu_backend;

/* One thread with the scalar kernels and direct sums. Its results and costs are the same on every processor. */
extern const lt_machine lt_reference_machine;

#endif

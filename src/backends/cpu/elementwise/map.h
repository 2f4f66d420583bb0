/* The CPU's kernel for the map primitive. */
#ifndef LT_BACKENDS_CPU_ELEMENTWISE_MAP_H
#define LT_BACKENDS_CPU_ELEMENTWISE_MAP_H

#include "graph/backend.h"
#include "ops/elementwise/function.h"

extern const lt_kernel lt_cpu_map;

/* The time that one thread takes to apply a function to one float32 element. The function must have a SIMD kernel. */
double lt_function_seconds(lt_function function, const lt_machine *machine);

#endif

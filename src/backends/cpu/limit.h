/* Measures the processor's peak rate of multiply-adds. */
#ifndef LT_BACKENDS_CPU_LIMIT_H
#define LT_BACKENDS_CPU_LIMIT_H

#include "base/hardware.h"
#include "base/threads.h"

/* Returns multiply-adds a second on all the threads together, as the best of several rounds. Takes about 0.1 s. */
double lt_cpu_multiply_add_limit(const lt_hardware *hardware, lt_threads *threads);

#endif

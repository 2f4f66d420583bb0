/* Convolution by Winograd's method. A panel of weights is [points][summed taps][inputs][LT_PANEL]. */
#ifndef LT_BACKENDS_CPU_CONV_WINOGRAD_WINOGRAD_H
#define LT_BACKENDS_CPU_CONV_WINOGRAD_WINOGRAD_H

#include "backends/cpu/conv/winograd/transform.h"
#include "graph/backend.h"

void lt_winograd_cost(const lt_winograd *winograd, const lt_machine *machine, const lt_shape *extent, lt_cost *cost);
void lt_winograd_run(const lt_winograd *winograd, const lt_call *call);

#endif

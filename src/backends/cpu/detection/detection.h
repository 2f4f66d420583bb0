/* The CPU's kernels for the primitives of object detectors. */
#ifndef LT_BACKENDS_CPU_DETECTION_DETECTION_H
#define LT_BACKENDS_CPU_DETECTION_DETECTION_H

#include "graph/backend.h"

extern const lt_kernel lt_cpu_suppress, lt_cpu_roi_align, lt_cpu_roi_align_gradient;

#endif

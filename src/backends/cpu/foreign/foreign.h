#ifndef LT_BACKENDS_CPU_FOREIGN_FOREIGN_H
#define LT_BACKENDS_CPU_FOREIGN_FOREIGN_H

#include "graph/backend.h"

extern const lt_kernel lt_cpu_foreign;

#endif

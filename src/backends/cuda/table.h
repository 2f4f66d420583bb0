/* Which kernel computes each kind of primitive. */
#ifndef LT_BACKENDS_CUDA_TABLE_H
#define LT_BACKENDS_CUDA_TABLE_H

#include "graph/backend.h"

const lt_kernel *lt_cuda_find_kernel(lt_op_kind kind);

#endif

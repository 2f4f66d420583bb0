/* Kernels cannot fail where they run, so they leave a record on the card, which the host reads when it next waits. A
 * thread claims it by changing `kind` from 0 with atomicCAS, and then fills in the rest. So the earliest fault stays.
 *
 * The kernels include this file too. */
#ifndef LT_BACKENDS_CUDA_DEVICE_FAULT_H
#define LT_BACKENDS_CUDA_DEVICE_FAULT_H

#include <stdint.h>

enum {
    LT_CUDA_OVERFLOW = 1, /* It stands for lt_call.overflowed, and is recorded only if that is not NULL. */
    LT_CUDA_BAD_INDEX,    /* The values are the index and the size of its axis. */
    LT_CUDA_BAD_VALUE     /* A check has failed. The first value is the element, as an lt_number. */
};

typedef struct lt_cuda_fault {
    uint32_t kind; /* 0 if there is no fault. */
    int32_t node;  /* The node's id. */
    int64_t values[2];
} lt_cuda_fault;

#endif

/* The backend that computes on an NVIDIA card. docs/architecture.md describes its folders. */
#ifndef LT_BACKENDS_CUDA_BACKEND_H
#define LT_BACKENDS_CUDA_BACKEND_H

#include "graph/backend.h"

/* Opens the card that `options` names, or only its profile. The backend's `close` releases it. */
lt_status lt_cuda_open(const lt_device_options *options, lt_heap *heap, const lt_backend **backend, lt_error *error);

#endif

/* What a device keeps for cuDNN and cuBLAS. */
#ifndef LT_BACKENDS_CUDA_PRODUCTS_STATE_H
#define LT_BACKENDS_CUDA_PRODUCTS_STATE_H

#include "backends/cuda/products/cublas.h"
#include "backends/cuda/products/engines.h"

/* A model has a few plans for each of its shapes of convolution. If a set fills up, its oldest plan is made again. */
#define LT_PLAN_SETS 128
#define LT_PLAN_WAYS 8

typedef struct lt_cached_plan {
    lt_conv_problem problem; /* It has no tensors while the place is free. */
    lt_cudnn_plan plan;
    int trials_left; /* The plan's results are checked until this is 0. */
} lt_cached_plan;

struct lt_cuda_products {
    lt_cudnn cudnn;
    lt_cublas cublas;
    struct lt_plan_set {
        lt_cached_plan ways[LT_PLAN_WAYS];
        int oldest;
    } sets[LT_PLAN_SETS];
};

/* Finds both libraries, unless it has done so before. They start up only when they are first called. */
lt_status lt_cuda_load_products(lt_cuda_device *device, lt_error *error);

/* The device's context must be current, and its stream idle. */
void lt_cuda_close_products(lt_cuda_device *device);

#endif

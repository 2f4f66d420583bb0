/* A convolution as cuDNN gets it. All its tensors are dense, have their channels last and one type, and are aligned to
 * LT_CUDNN_ALIGNMENT: cuDNN's precompiled engines take nothing else without a copy in their workspace.
 *
 *     x [samples, input..., groups * inputs]     w [groups * outputs, taps..., inputs]
 *     y [samples, output..., groups * outputs]   bias [groups * outputs]     residual, like y */
#ifndef LT_BACKENDS_CUDA_PRODUCTS_PROBLEM_H
#define LT_BACKENDS_CUDA_PRODUCTS_PROBLEM_H

#include "backends/cuda/device/device.h"
#include "ops/conv/conv.h"

#define LT_CUDNN_ALIGNMENT 16

typedef enum lt_conv_tensor {
    LT_CONV_X,
    LT_CONV_W,
    LT_CONV_Y,
    LT_CONV_BIAS,
    LT_CONV_RESIDUAL,
    LT_CONV_TENSORS
} lt_conv_tensor;

/* Plans are looked up by its bytes, so it has no padding. */
typedef struct lt_conv_problem {
    int result;  /* LT_CONV_Y, or LT_CONV_W for the gradient of the filters, with y the gradient of the output. */
    int tensors; /* How many it has: 3, or 4 with a bias, or 5 with a residual too. */
    int dtype;
    int tensor_cores; /* If this is 0, they are ruled out. */
    int64_t samples, groups, inputs, outputs;

    /* With fewer spatial axes, the first of these have size 1. */
    int64_t input[LT_CONV_MAX_AXES], output[LT_CONV_MAX_AXES], taps[LT_CONV_MAX_AXES];
    int64_t stride[LT_CONV_MAX_AXES], dilation[LT_CONV_MAX_AXES];
    int64_t pad_before[LT_CONV_MAX_AXES], pad_after[LT_CONV_MAX_AXES];

    int64_t workspace_bytes; /* The most that an engine may ask for. */
} lt_conv_problem;

/* Whether a product's float32 operands may be rounded to TF32. That holds every number of 16 bits exactly. */
static inline bool lt_takes_tf32(const lt_cuda_device *device, const lt_product *product) {
    return (device->tf32 || product->weight_type != LT_F32) && device->profile.capability >= 80;
}

/* Describes the part of a convolution that takes the box `input` to the box `output`, with no bias or residual. The
 * boxes must hold whole groups, or else the convolution must have only one. */
lt_conv_problem lt_conv_problem_of(const lt_cuda_device *device, const lt_product *product, const lt_region *input,
                                   const lt_region *output, lt_conv_tensor result, lt_dtype dtype);

int64_t lt_conv_elements(const lt_conv_problem *problem, lt_conv_tensor tensor);
double lt_conv_multiply_adds(const lt_conv_problem *problem);

/* The estimated time of what cuDNN does on top of reading and writing each tensor once. */
double lt_conv_seconds(const lt_cuda_device *device, const lt_conv_problem *problem);

#endif

/* Convolutions and the gradients of their filters, on cuDNN. */
#ifndef LT_BACKENDS_CUDA_PRODUCTS_CONVOLUTION_H
#define LT_BACKENDS_CUDA_PRODUCTS_CONVOLUTION_H

#include "backends/cuda/products/job.h"

lt_status lt_job_convolve(lt_job *job);
lt_status lt_job_differentiate_filters(lt_job *job);

#endif

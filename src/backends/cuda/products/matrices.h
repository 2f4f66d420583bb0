/* Matrix products on cuBLAS. It takes any stride between rows, and can give float32 sums of operands in 16 bits. */
#ifndef LT_BACKENDS_CUDA_PRODUCTS_MATRICES_H
#define LT_BACKENDS_CUDA_PRODUCTS_MATRICES_H

#include "backends/cuda/products/job.h"

lt_status lt_job_multiply(lt_job *job);

/* For a filter gradient of which lt_is_over_all_rows holds. */
lt_status lt_job_multiply_over_rows(lt_job *job);

#endif

/* Runs a problem on cuDNN. Several of its releases have got some convolutions wrong, so the first results of each plan
 * are checked, and an engine that fails gives way to the next. */
#ifndef LT_BACKENDS_CUDA_PRODUCTS_PLANS_H
#define LT_BACKENDS_CUDA_PRODUCTS_PLANS_H

#include "backends/cuda/products/job.h"
#include "backends/cuda/products/problem.h"

/* Finds out whether cuDNN has an engine for the problem. A job that only counts assumes that it has. */
lt_status lt_job_has_engine(const lt_job *job, const lt_conv_problem *problem, bool *found);

/* The operands are dense and aligned, in the order of lt_conv_tensor. It declines if no engine is right. */
lt_status lt_job_call_cudnn(lt_job *job, const lt_conv_problem *problem, const lt_job_operand *operands);

#endif

/* One call of a product on its way through a library. The same code serves to run the call and to count what running
 * it would take, so the two cannot differ. */
#ifndef LT_BACKENDS_CUDA_PRODUCTS_JOB_H
#define LT_BACKENDS_CUDA_PRODUCTS_JOB_H

#include "backends/cuda/device/device.h"
#include "ops/product/product.h"

typedef enum lt_job_mode {
    LT_JOB_GUESSES, /* It counts, with views that are made up. They stand for the worst that a plan may give it. */
    LT_JOB_COUNTS,
    LT_JOB_RUNS
} lt_job_mode;

typedef struct lt_job {
    const lt_call *call;
    const lt_product *product;
    lt_job_mode mode;
    lt_error *error;

    lt_cost cost; /* Its seconds are only those of the libraries' arithmetic. */
    int library_calls;
    bool declined; /* True if the library cannot do it. The call's output is then as it was, or not yet needed. */
} lt_job;

static inline lt_cuda_device *lt_job_device(const lt_job *job) {
    return lt_cuda_device_of(job->call->machine);
}

static inline lt_status lt_job_decline(lt_job *job) {
    job->declined = true;
    return LT_OK;
}

/* Counts a launch, and returns true if it is to be made. */
bool lt_job_launches(lt_job *job, int64_t moved_bytes);

/* Takes a part of the call's scratch, aligned as cuBLAS wants its workspace. */
char *lt_job_scratch(lt_job *job, int64_t bytes);

/* The type in which a library gets two operands. It is that of the one in 16 bits, if the card can multiply those. */
lt_dtype lt_job_type(const lt_job *job, lt_dtype a, lt_dtype b);

/* The same for the operands of a filter gradient, which has no weights whose type would tell its precision. */
lt_dtype lt_job_gradient_type(const lt_job *job);

/* A box of a tensor, and where it lies. */
typedef struct lt_job_operand {
    lt_view view;
    lt_region box;
    lt_dtype dtype;
} lt_job_operand;

/* The part of an input that the call needs, which must not be a packed one, and the part of the output that it gives.
 */
lt_job_operand lt_job_input(const lt_job *job, int input);
lt_job_operand lt_job_output(const lt_job *job);

/* Memory in the scratch that holds exactly this box. */
lt_job_operand lt_job_buffer(lt_job *job, const lt_region *box, lt_dtype dtype);

/* Replaces an operand by a dense copy of it in the scratch. */
lt_status lt_job_stage(lt_job *job, lt_job_operand *operand, lt_dtype dtype);

/* Applies the epilogue to the sums and writes the output, unless the sums are the finished output already. */
lt_status lt_job_finish(lt_job *job, const lt_job_operand *sums);

char *lt_job_operand_data(const lt_job_operand *operand);

/* The bytes of its distinct elements. */
int64_t lt_job_operand_bytes(const lt_job_operand *operand);

/* True if the axes from `first` up to `end` can be walked as one. Sets its stride in bytes, unless it has one index. */
bool lt_job_operand_joins(const lt_job_operand *operand, int first, int end, int64_t *stride);

bool lt_job_operand_is_dense(const lt_job_operand *operand, lt_dtype dtype, int alignment);

#endif

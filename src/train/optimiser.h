/* The optimisers, with PyTorch's formulas, on float32 tensors that lie in memory or in files. */
#ifndef LT_TRAIN_OPTIMISER_H
#define LT_TRAIN_OPTIMISER_H

#include "backends/cpu/kernels/update.h"
#include "graph/storage.h"

/* "adam"; NULL for a value that is not an optimiser. */
const char *lt_optimiser_text(lt_optimizer optimizer);

/* Checks the optimiser's settings, and fills in their defaults. */
lt_status lt_settle_optimiser(lt_trainer_options *options, lt_error *error);

/* How many tensors it keeps beside each weight, and PyTorch's names for them. */
int lt_moment_count(const lt_trainer_options *options);
const char *lt_moment_name(const lt_trainer_options *options, int moment);

/* The rule for step `step`, counted from 1. `norm` is that of all gradients together; only clipping reads it. */
lt_update_rule lt_rule_for(const lt_trainer_options *options, double rate, int64_t step, double norm);

/* The rule that adds a gradient to another. */
extern const lt_update_rule lt_rule_add;

/* Tensors in files pass through a buffer of this size for each thread. */
#define LT_UPDATE_BUFFER_BYTES (128 * LT_KIB)

typedef struct lt_updater {
    lt_isa isa;
    lt_threads *threads;
    float *buffers; /* not needed where all is in memory */
} lt_updater;

typedef struct lt_update {
    int64_t count;
    lt_storage gradient, weight, moments[LT_MAX_MOMENTS];
} lt_update;

/* Sets `finite` to whether the weight and its moments still are. */
lt_status lt_apply_update(const lt_updater *updater, const lt_update_rule *rule, const lt_update *update, bool *finite,
                          lt_error *error);

/* Adds the squares of a tensor's elements to `sum`, in a fixed order. */
lt_status lt_add_squares(const lt_updater *updater, const lt_storage *tensor, int64_t count, double *sum,
                         lt_error *error);

#endif

/* The optimisers, with PyTorch's formulas. This turns their settings into the rule that a backend applies. */
#ifndef LT_TRAIN_OPTIMISER_H
#define LT_TRAIN_OPTIMISER_H

#include "graph/update.h"

/* Returns a name such as "adam", or NULL for a value that is not an optimiser. */
const char *lt_optimiser_text(lt_optimizer optimizer);

/* Checks the optimiser's settings, and fills in their defaults. */
lt_status lt_settle_optimiser(lt_trainer_options *options, lt_error *error);

/* How many tensors the optimiser keeps beside each weight, and PyTorch's name for each. */
int lt_moment_count(const lt_trainer_options *options);
const char *lt_moment_name(const lt_trainer_options *options, int moment);

/* Returns the rule for a step, counted from 1. `norm` is that of all gradients together, and only clipping reads it. */
lt_update_rule lt_rule_for(const lt_trainer_options *options, double rate, int64_t step, double norm);

/* The rule that adds the gradient to the tensor in the weight's place, which accumulates gradients. */
extern const lt_update_rule lt_rule_add;

#endif

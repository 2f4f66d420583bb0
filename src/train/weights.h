/* Decides where each of a trainer's weights lies: in the model's file, in the caller's memory, or in the trainer's
 * state.
 *
 * The state holds the running statistics, then the weights, then the optimiser's moments. If it is too large, its end
 * goes to a spill file. Moments go first, because a step reads a weight several times and a moment only once. */
#ifndef LT_TRAIN_WEIGHTS_H
#define LT_TRAIN_WEIGHTS_H

#include "train/trainer.h"

/* Fills in the trainer's `parameters` and `weights` from the model. */
lt_status lt_list_weights(lt_trainer *trainer, lt_error *error);

/* Gives each weight and moment an offset in the state, unless the state exists already. Then divides the state between
 * memory and disk, and tells the session how much memory that takes. It allocates nothing. */
void lt_lay_out_state(lt_trainer *trainer);

/* Lays the state out and allocates it. The first call also copies the model's weights into it. */
lt_status lt_make_state(lt_trainer *trainer, lt_error *error);

/* Returns where the weight's values are now. */
lt_stored lt_weight_values(const lt_trainer *trainer, int index);

/* Copies a running statistic that has a slot to its `new_statistic`, or back. */
lt_status lt_copy_statistic(const lt_trainer *trainer, int index, bool back, lt_error *error);

#endif

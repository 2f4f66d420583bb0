/* Refuses to train a tensor unless it is certain that PyTorch would change it in the same way. */
#ifndef LT_TRAIN_ROLES_H
#define LT_TRAIN_ROLES_H

#include "train/trainer.h"

/* Fails if the optimiser would change a tensor that may not be a parameter, or could not change one that is. It only
 * knows which tensors get gradients from the graphs that have been built, so call it after a promise. */
lt_status lt_check_roles(const lt_trainer *trainer, lt_error *error);

#endif

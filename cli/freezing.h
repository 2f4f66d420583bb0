/* --freeze and --unfreeze. */
#ifndef CLI_FREEZING_H
#define CLI_FREEZING_H

#include "training_arguments.h"

/* If both options match a tensor, the pattern that matches fewer tensors wins, and --freeze wins a tie. So either
 * option can make exceptions to the other, in any order. */
lt_status apply_freezing(lt_trainer *trainer, const training_arguments *given, lt_error *error);

#endif

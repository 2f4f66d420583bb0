/* --freeze and --unfreeze. */
#ifndef CLI_FREEZING_H
#define CLI_FREEZING_H

#include "training_arguments.h"

/* Where both options match a tensor, the pattern that matches fewer tensors holds, and --freeze if they match as many.
 * So either option can make exceptions to the other, in any order. */
lt_status apply_freezing(lt_trainer *trainer, const training_arguments *given, lt_error *error);

#endif

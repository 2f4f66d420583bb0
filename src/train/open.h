/* Opens and closes trainers. */
#ifndef LT_TRAIN_OPEN_H
#define LT_TRAIN_OPEN_H

#include "formats/open.h"
#include "train/trainer.h"

/* Like lt_trainer_open_from, but `parent` also counts every allocation. `parent` may be NULL. */
lt_status lt_trainer_open_on(lt_heap *parent, const lt_model_source *source, const lt_session_options *session_options,
                             const lt_trainer_options *options, lt_trainer **trainer, lt_error *error);

#endif

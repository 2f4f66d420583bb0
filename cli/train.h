/* `lowtide train` and `lowtide plan --train`. */
#ifndef CLI_TRAIN_H
#define CLI_TRAIN_H

#include "arguments.h"

lt_status use_trainer(const arguments *parsed, const lt_session_options *session_options, lt_error *error);

#endif

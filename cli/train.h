/* `lowtide train`. */
#ifndef CLI_TRAIN_H
#define CLI_TRAIN_H

#include "arguments.h"

lt_status train_command(const arguments *parsed, lt_error *error);

#endif

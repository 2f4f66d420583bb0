/* `lowtide run`. */
#ifndef CLI_RUN_H
#define CLI_RUN_H

#include "arguments.h"

lt_status run_command(const arguments *parsed, lt_error *error);

#endif

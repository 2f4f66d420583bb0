/* `lowtide stream`: raw frames from standard input, through the model, to standard output. */
#ifndef CLI_STREAM_H
#define CLI_STREAM_H

#include "arguments.h"

lt_status stream_command(const arguments *parsed, lt_error *error);

#endif

/* `lowtide plan`, with or without --train. */
#ifndef CLI_PLAN_H
#define CLI_PLAN_H

#include "arguments.h"

lt_status plan_command(const arguments *parsed, lt_error *error);

#endif

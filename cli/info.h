/* `lowtide info`: what a model takes and gives, and what it says about itself. */
#ifndef CLI_INFO_H
#define CLI_INFO_H

#include "arguments.h"

lt_status info_command(const arguments *parsed, lt_error *error);

#endif

/* Carries out run, plan or train on the model that the arguments name. */
#ifndef CLI_MODEL_H
#define CLI_MODEL_H

#include "arguments.h"

lt_status use_model(const arguments *parsed, lt_error *error);

#endif

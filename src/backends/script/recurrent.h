#ifndef LT_BACKENDS_SCRIPT_RECURRENT_H
#define LT_BACKENDS_SCRIPT_RECURRENT_H

#include "backends/script/replay.h"

extern const lt_replay lt_replay_recurrent, lt_replay_recurrent_gradient;

#endif

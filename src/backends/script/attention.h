/* How attention and its gradient are replayed. */
#ifndef LT_BACKENDS_SCRIPT_ATTENTION_H
#define LT_BACKENDS_SCRIPT_ATTENTION_H

#include "backends/script/replay.h"

extern const lt_replay lt_replay_attention, lt_replay_attention_gradient;

#endif

/* How the elementwise primitives are replayed. The type check cannot be replayed. */
#ifndef LT_BACKENDS_SCRIPT_ELEMENTWISE_H
#define LT_BACKENDS_SCRIPT_ELEMENTWISE_H

#include "backends/script/replay.h"

extern const lt_replay lt_replay_map, lt_replay_random, lt_replay_iota, lt_replay_range_check;

#endif

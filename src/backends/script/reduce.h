/* How reductions and the cumulative sum are replayed. */
#ifndef LT_BACKENDS_SCRIPT_REDUCE_H
#define LT_BACKENDS_SCRIPT_REDUCE_H

#include "backends/script/replay.h"

extern const lt_replay lt_replay_reduce, lt_replay_cumulative_sum;

#endif

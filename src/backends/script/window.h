/* How pooling, resampling and their gradients are replayed. */
#ifndef LT_BACKENDS_SCRIPT_WINDOW_H
#define LT_BACKENDS_SCRIPT_WINDOW_H

#include "backends/script/replay.h"

extern const lt_replay lt_replay_pool, lt_replay_max_pool_gradient, lt_replay_resample, lt_replay_spread;

#endif

/* How the indexing primitives are replayed. The true_positions primitive cannot be replayed. */
#ifndef LT_BACKENDS_SCRIPT_INDEX_H
#define LT_BACKENDS_SCRIPT_INDEX_H

#include "backends/script/replay.h"

extern const lt_replay lt_replay_gather, lt_replay_scatter, lt_replay_top_indices;

#endif

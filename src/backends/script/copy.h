/* How the primitives that rearrange elements are replayed. Detach is absent because the passes remove it. */
#ifndef LT_BACKENDS_SCRIPT_COPY_H
#define LT_BACKENDS_SCRIPT_COPY_H

#include "backends/script/replay.h"

extern const lt_replay lt_replay_reshape, lt_replay_transpose, lt_replay_slice, lt_replay_unslice, lt_replay_concat;

#endif

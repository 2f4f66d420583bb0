/* The backend for devices that only PyTorch can reach. It runs nothing itself: its plans are written out as scripts,
 * which python/lowtide/torch/replay plays with PyTorch's operators. */
#ifndef LT_BACKENDS_SCRIPT_BACKEND_H
#define LT_BACKENDS_SCRIPT_BACKEND_H

#include "backends/script/replay.h"
#include "graph/backend.h"

extern const lt_backend lt_script_backend;

/* NULL for a leaf, and for a primitive that cannot be replayed. */
const lt_replay *lt_replay_of(const lt_node *node);

#endif

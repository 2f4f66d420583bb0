/* How RoI align and its gradient are replayed. Non-maximum suppression cannot be replayed. */
#ifndef LT_BACKENDS_SCRIPT_DETECTION_H
#define LT_BACKENDS_SCRIPT_DETECTION_H

#include "backends/script/replay.h"

extern const lt_replay lt_replay_roi_align, lt_replay_roi_align_gradient;

#endif

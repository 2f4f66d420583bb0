#ifndef LT_BACKENDS_SCRIPT_FOREIGN_H
#define LT_BACKENDS_SCRIPT_FOREIGN_H

#include "backends/script/replay.h"

extern const lt_replay lt_replay_foreign;

#endif

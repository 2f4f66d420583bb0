/* Runs a stage whose tiles are shared among teams of threads. */
#ifndef LT_EXEC_TEAMS_H
#define LT_EXEC_TEAMS_H

#include "exec/steps.h"

/* `walk` is at the stage's start, and has the calling thread's executor as its context. */
lt_status lt_walk_in_teams(lt_walk *walk);

#endif

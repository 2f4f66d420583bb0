/* A work-stealing thread pool for parallel loops. Idle threads spin briefly, and then sleep. */
#ifndef LT_BASE_THREADS_H
#define LT_BASE_THREADS_H

#include "base/error.h"
#include "base/integers.h"
#include "base/memory.h"

/* Each worker's stack. Only the few pages that it touches become resident. */
#define LT_STACK_BYTES (256 * LT_KIB)

typedef struct lt_threads lt_threads;

/* Runs one item of a loop. `thread` is an index below the pool's count, for choosing per-thread scratch memory: no two
 * items run with the same index at once. */
typedef void (*lt_work)(void *context, int64_t item, int thread);

/* `count` includes the calling thread. The pool lives in `zone`. */
lt_status lt_threads_start(lt_zone *zone, int count, lt_threads **threads, lt_error *error);
void lt_threads_stop(lt_threads *threads);

/* Runs items 0 to count - 1, and returns when all are done. With a NULL pool they run on the caller. It does not nest.
 * Each thread starts on its own range of consecutive items, so number the items such that neighbours share data. */
void lt_parallel_for(lt_threads *threads, int64_t count, lt_work work, void *context);

/* Has one worker run item 0 of `work` in the background, while the caller goes on to parallel loops. The other threads
 * steal that worker's items meanwhile. The pool must have a worker, and runs one background job at a time: call
 * lt_background_wait before starting the next. */
void lt_background_start(lt_threads *threads, lt_work work, void *context);
void lt_background_wait(lt_threads *threads);

/* A division of a pool into `count` teams of `size` threads each. */
typedef struct lt_teams {
    int count, size;
} lt_teams;

/* Runs one item on a team's leading thread. `members` is the team as a pool of its own, or NULL for a team of one. */
typedef void (*lt_team_work)(void *context, int64_t item, int team, lt_threads *members);

/* Runs items 0 to count - 1, each on one team, and returns when all are done. Team k starts with item k, and then takes
 * the lowest item that is left. The caller leads team 0. A pool with too few threads makes fewer or smaller teams. */
void lt_parallel_for_teams(lt_threads *threads, lt_teams teams, int64_t count, lt_team_work work, void *context);

bool lt_threads_have_workers(const lt_threads *threads);

#endif

/* A pool whose threads claim items as they go, and sleep when there is no work. */
#ifndef LT_BASE_THREADS_H
#define LT_BASE_THREADS_H

#include "base/error.h"
#include "base/integers.h"
#include "base/memory.h"

/* Address space; only the few pages that a worker touches become resident. */
#define LT_STACK_BYTES (256 * LT_KIB)

typedef struct lt_threads lt_threads;

/* `thread` is below the pool's count, and no two items run with the same one at once. */
typedef void (*lt_work)(void *context, int64_t item, int thread);

/* `count` includes the calling thread. The pool lives in `zone`. */
lt_status lt_threads_start(lt_zone *zone, int count, lt_threads **threads, lt_error *error);
void lt_threads_stop(lt_threads *threads);

/* Runs items 0 to count - 1 and returns when all are done. With no pool they run on the caller. Does not nest.
 * Each thread starts on its own stretch of consecutive items, so neighbours should be those that share data. */
void lt_parallel_for(lt_threads *threads, int64_t count, lt_work work, void *context);

/* Has a worker run item 0 of `work` while the caller goes on. The other threads take over that worker's items
 * meanwhile. There is one errand at a time, in a pool that has a worker, and lt_errand_finish ends it. */
void lt_errand_start(lt_threads *threads, lt_work work, void *context);
void lt_errand_finish(lt_threads *threads);

bool lt_threads_have_workers(const lt_threads *threads);

#endif

#define _GNU_SOURCE
#include "base/threads.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/cpu.h"
#include "base/integers.h"

/* Address space; only the few pages that a worker touches become resident. */
#define STACK_BYTES (256 * LT_KIB)

/* Steps follow each other within tens of microseconds, and waking a thread takes as long. */
#define SPIN_SECONDS 300e-6
#define SPINS_PER_CLOCK_READ 256

typedef struct worker {
    lt_threads *pool;
    pthread_t handle;
    int index;
} worker;

/* Where threads sleep until a condition holds. */
typedef struct gate {
    pthread_cond_t opened;
    atomic_int sleepers;
} gate;

/* A thread reads the job only after it has claimed an item, and the job cannot end before that item does. So the
 * caller never waits for a worker that has claimed nothing, however long that one is kept off its core. */
struct lt_threads {
    _Atomic int64_t unclaimed;
    lt_work work;
    void *context;
    int64_t count;
    char apart[LT_ALIGNMENT];
    _Atomic int64_t unfinished;
    char also_apart[LT_ALIGNMENT];

    atomic_bool stopping;
    pthread_mutex_t lock;
    gate for_work, for_finish;
    worker *workers;
    int started;
};

typedef bool (*condition)(lt_threads *pool);

static bool has_work(lt_threads *pool) {
    return atomic_load(&pool->unclaimed) > 0 || atomic_load(&pool->stopping);
}

static bool has_finished(lt_threads *pool) {
    return atomic_load(&pool->unfinished) == 0;
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool spin_until(lt_threads *pool, condition holds) {
    double deadline = 0;
    for (;;) {
        for (int i = 0; i < SPINS_PER_CLOCK_READ; i++) {
            if (holds(pool))
                return true;
            relax();
        }
        double now = lt_now();
        if (deadline == 0)
            deadline = now + SPIN_SECONDS;
        else if (now > deadline)
            return false;
    }
}

static void wait_until(lt_threads *pool, gate *at, condition holds) {
    if (spin_until(pool, holds))
        return;
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&at->sleepers, 1);
    while (!holds(pool))
        pthread_cond_wait(&at->opened, &pool->lock);
    atomic_fetch_sub(&at->sleepers, 1);
    pthread_mutex_unlock(&pool->lock);
}

/* Call after making the gate's condition true. */
static void wake(lt_threads *pool, gate *at) {
    if (atomic_load(&at->sleepers) == 0)
        return;
    pthread_mutex_lock(&pool->lock);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&at->opened);
}

static void run_items(lt_threads *pool, int thread) {
    int64_t done = 0;
    for (int64_t left; (left = atomic_fetch_sub(&pool->unclaimed, 1)) > 0; done++)
        pool->work(pool->context, pool->count - left, thread);
    if (done && atomic_fetch_sub(&pool->unfinished, done) == done)
        wake(pool, &pool->for_finish);
}

static void *work_until_stopped(void *argument) {
    const worker *self = argument;
    for (;;) {
        wait_until(self->pool, &self->pool->for_work, has_work);
        if (atomic_load(&self->pool->stopping))
            return NULL;
        run_items(self->pool, self->index);
    }
}

/* Workers start with every signal blocked, so that the program's handlers run on its own threads. */
static void start_workers(lt_threads *pool, int count) {
    pthread_attr_t attributes;
    sigset_t all, before;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (; pool->started < count; pool->started++) {
        worker *next = &pool->workers[pool->started];
        *next = (worker){.pool = pool, .index = pool->started + 1};
        if (pthread_create(&next->handle, &attributes, work_until_stopped, next) != 0)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
}

lt_status lt_threads_start(lt_zone *zone, int count, lt_threads **threads, lt_error *error) {
    *threads = NULL;
    lt_threads *pool = LT_NEW(zone, lt_threads, 1);
    if (!pool || !(pool->workers = LT_NEW(zone, worker, count - 1)))
        return lt_out_of_memory(error);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->for_work.opened, NULL);
    pthread_cond_init(&pool->for_finish.opened, NULL);
    start_workers(pool, count - 1);
    if (pool->started < count - 1) {
        lt_threads_stop(pool);
        return lt_fail(error, LT_ERROR_SYSTEM, "cannot start %d threads", count);
    }
    *threads = pool;
    return LT_OK;
}

void lt_threads_stop(lt_threads *threads) {
    if (!threads)
        return;
    atomic_store(&threads->stopping, true);
    wake(threads, &threads->for_work);
    for (int i = 0; i < threads->started; i++)
        pthread_join(threads->workers[i].handle, NULL);
    pthread_cond_destroy(&threads->for_work.opened);
    pthread_cond_destroy(&threads->for_finish.opened);
    pthread_mutex_destroy(&threads->lock);
}

void lt_parallel_for(lt_threads *threads, int64_t count, lt_work work, void *context) {
    if (!threads || threads->started == 0 || count < 2) {
        for (int64_t item = 0; item < count; item++)
            work(context, item, 0);
        return;
    }
    threads->work = work;
    threads->context = context;
    threads->count = count;
    atomic_store_explicit(&threads->unfinished, count, memory_order_relaxed);
    atomic_store(&threads->unclaimed, count);
    wake(threads, &threads->for_work);
    run_items(threads, 0);
    wait_until(threads, &threads->for_finish, has_finished);
}

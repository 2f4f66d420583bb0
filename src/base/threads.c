#include "base/threads.h"

#include <stdatomic.h>

#include "base/cpu.h"
#include "base/integers.h"
#include "base/native_thread.h"

/* How long an idle thread spins before it sleeps. Steps follow each other within tens of microseconds, and waking a
 * thread takes as long. */
#define SPIN_SECONDS 300e-6
#define SPINS_PER_CLOCK_READ 256

/* One thread's range of a loop's items. The owner takes them from the front. Threads that have run out of their own
 * steal from the back. Consecutive steps then mostly find their data in the same core's cache.
 *
 * A thread first claims an item by decrementing `unclaimed`, and only then reads the other members; the loop cannot
 * end before that item does. So the caller never waits for a worker that has claimed nothing, however long the system
 * keeps that worker off its core. */
typedef struct share {
    _Atomic int64_t unclaimed, back;
    int64_t front;
    lt_work work;
    void *context;
} share;

/* A worker spins on its own share, so a single cache line brings it everything about a new loop. */
typedef struct worker {
    _Alignas(2 * LT_ALIGNMENT) share share;
    atomic_bool has_background_job; /* cleared by the thread that takes the job */
    lt_threads *pool;
    int index;
    lt_thread thread;
} worker;

/* Where threads sleep until a condition holds. */
typedef struct gate {
    lt_condition opened;
    atomic_int sleepers;
} gate;

struct lt_threads {
    _Atomic int64_t unfinished; /* the items of the current loop that are not done yet */
    char padding[LT_ALIGNMENT]; /* against false sharing */

    lt_work background_work;
    void *background_context;
    atomic_bool background_done;

    atomic_bool stopping;
    lt_mutex mutex;
    gate for_work, for_finish;
    worker *workers; /* the first is the caller */
    int count, started;

    /* Room for the pools of up to count / 2 teams, and for their workers. Those borrow this pool's threads. */
    lt_threads *teams;
    worker *members;
};

typedef bool (*condition)(worker *self);

static bool has_work(worker *self) {
    return atomic_load(&self->share.unclaimed) > 0 || atomic_load(&self->has_background_job) ||
           atomic_load(&self->pool->stopping);
}

static bool has_finished(worker *self) {
    return atomic_load(&self->pool->unfinished) == 0;
}

static bool background_is_done(worker *self) {
    return atomic_load(&self->pool->background_done);
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool spin_until(worker *self, condition holds) {
    double deadline = 0;
    for (;;) {
        for (int i = 0; i < SPINS_PER_CLOCK_READ; i++) {
            if (holds(self))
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

static void wait_until(worker *self, gate *at, condition holds) {
    if (spin_until(self, holds))
        return;
    lt_threads *pool = self->pool;
    lt_mutex_acquire(&pool->mutex);
    atomic_fetch_add(&at->sleepers, 1);
    while (!holds(self))
        lt_condition_wait(&at->opened, &pool->mutex);
    atomic_fetch_sub(&at->sleepers, 1);
    lt_mutex_release(&pool->mutex);
}

/* Call after making the gate's condition true. */
static void wake(lt_threads *pool, gate *at) {
    if (atomic_load(&at->sleepers) == 0)
        return;
    lt_mutex_acquire(&pool->mutex);
    lt_mutex_release(&pool->mutex);
    lt_condition_wake_all(&at->opened);
}

static bool claim(share *from) {
    return atomic_load_explicit(&from->unclaimed, memory_order_relaxed) > 0 &&
           atomic_fetch_sub(&from->unclaimed, 1) > 0;
}

static void run_items(worker *self) {
    lt_threads *pool = self->pool;
    int64_t done = 0;
    for (share *own = &self->share; claim(own); done++)
        own->work(own->context, own->front++, self->index);
    for (int i = 1; i < pool->count; i++)
        for (share *other = &pool->workers[(self->index + i) % pool->count].share; claim(other); done++)
            other->work(other->context, atomic_fetch_sub(&other->back, 1) - 1, self->index);
    if (done && atomic_fetch_sub(&pool->unfinished, done) == done)
        wake(pool, &pool->for_finish);
}

static void take_background_job(worker *self, worker *from) {
    lt_threads *pool = self->pool;
    if (!atomic_load(&from->has_background_job) || !atomic_exchange(&from->has_background_job, false))
        return;
    pool->background_work(pool->background_context, 0, self->index);
    atomic_store(&pool->background_done, true);
    wake(pool, &pool->for_finish);
}

static void work_until_stopped(void *argument) {
    worker *self = argument;
    for (;;) {
        wait_until(self, &self->pool->for_work, has_work);
        if (atomic_load(&self->pool->stopping))
            return;
        take_background_job(self, self);
        run_items(self);
    }
}

static void start_workers(lt_threads *pool) {
    for (; pool->started < pool->count - 1; pool->started++) {
        worker *next = &pool->workers[pool->started + 1];
        next->thread = (lt_thread){.run = work_until_stopped, .argument = next};
        if (!lt_thread_start(&next->thread, LT_STACK_BYTES))
            break;
    }
}

static void init_locks(lt_threads *pool) {
    lt_mutex_init(&pool->mutex);
    lt_condition_init(&pool->for_work.opened);
    lt_condition_init(&pool->for_finish.opened);
}

static void destroy_locks(lt_threads *pool) {
    lt_condition_destroy(&pool->for_work.opened);
    lt_condition_destroy(&pool->for_finish.opened);
    lt_mutex_destroy(&pool->mutex);
}

static void enlist(lt_threads *pool, worker *workers, int count) {
    pool->workers = workers;
    pool->count = count;
    for (int i = 0; i < count; i++)
        workers[i] = (worker){.pool = pool, .index = i};
}

static void dismiss(lt_threads *pool) {
    atomic_store(&pool->stopping, true);
    wake(pool, &pool->for_work);
}

lt_status lt_threads_start(lt_zone *zone, int count, lt_threads **threads, lt_error *error) {
    *threads = NULL;
    lt_threads *pool = LT_NEW(zone, lt_threads, 1 + count / 2);
    char *memory = lt_zone_array(zone, 2 * count + 1, sizeof(worker));
    if (!pool || !memory)
        return lt_out_of_memory(error);
    enlist(pool, (worker *)(memory + -(uintptr_t)memory % _Alignof(worker)), count);
    pool->teams = pool + 1;
    pool->members = pool->workers + count;
    for (int i = 0; i <= count / 2; i++)
        init_locks(pool + i);
    start_workers(pool);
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
    dismiss(threads);
    for (int i = 1; i <= threads->started; i++)
        lt_thread_join(&threads->workers[i].thread);
    for (int i = 0; i <= threads->count / 2; i++)
        destroy_locks(threads + i);
}

/* Shares the items among the threads from `first_worker` on. */
static void hand_out(lt_threads *pool, int first_worker, int64_t count, lt_work work, void *context) {
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the pool has a thread from `first_worker` on */
    int64_t each = count / (pool->count - first_worker), longer = count % (pool->count - first_worker), first = 0;
    atomic_store_explicit(&pool->unfinished, count, memory_order_relaxed);
    for (int i = 0; first < count; i++) {
        share *next = &pool->workers[first_worker + i].share;
        int64_t items = each + (i < longer);
        next->work = work;
        next->context = context;
        next->front = first;
        first += items;
        atomic_store_explicit(&next->back, first, memory_order_relaxed);
        atomic_store_explicit(&next->unclaimed, items, memory_order_release);
    }
    atomic_thread_fence(memory_order_seq_cst); /* a worker about to sleep sees its share, or wake() sees it */
}

bool lt_threads_have_workers(const lt_threads *threads) {
    return threads && threads->started > 0;
}

void lt_background_start(lt_threads *threads, lt_work work, void *context) {
    threads->background_work = work;
    threads->background_context = context;
    atomic_store(&threads->background_done, false);
    atomic_store(&threads->workers[threads->started].has_background_job, true);
    wake(threads, &threads->for_work);
}

/* If the worker has not begun the job, because it is kept off its core, the caller runs the job itself. */
void lt_background_wait(lt_threads *threads) {
    take_background_job(threads->workers, &threads->workers[threads->started]);
    wait_until(threads->workers, &threads->for_finish, background_is_done);
}

void lt_parallel_for(lt_threads *threads, int64_t count, lt_work work, void *context) {
    if (!lt_threads_have_workers(threads) || count < 2) {
        for (int64_t item = 0; item < count; item++)
            work(context, item, 0);
        return;
    }
    hand_out(threads, 0, count, work, context);
    wake(threads, &threads->for_work);
    run_items(threads->workers);
    wait_until(threads->workers, &threads->for_finish, has_finished);
}

/* ---- Teams ---- */

typedef struct team_loop {
    lt_threads *pool;
    lt_teams teams;
    int64_t count;
    _Atomic int64_t next;
    lt_team_work work;
    void *context;
} team_loop;

static void lead_team(team_loop *loop, int team) {
    lt_threads *members = loop->teams.size > 1 ? &loop->pool->teams[team] : NULL;
    for (int64_t item = team; item < loop->count; item = atomic_fetch_add(&loop->next, 1))
        loop->work(loop->context, item, team, members);
    if (members)
        dismiss(members);
}

/* Each place in a team but the caller's is an item of the whole pool. A thread takes another's place only after its
 * own has ended, so no member waits for a leader that cannot start. */
static void take_place(void *context, int64_t item, int thread) {
    (void)thread;
    team_loop *loop = context;
    int place = (int)item + 1;
    if (place % loop->teams.size == 0)
        lead_team(loop, place / loop->teams.size);
    else
        work_until_stopped(&loop->pool->members[place]);
}

void lt_parallel_for_teams(lt_threads *threads, lt_teams teams, int64_t count, lt_team_work work, void *context) {
    if (!lt_threads_have_workers(threads) || teams.count * teams.size == 1) {
        for (int64_t item = 0; item < count; item++)
            work(context, item, 0, NULL);
        return;
    }
    teams.count = (int)lt_min(teams.count, threads->count);
    teams.size = (int)lt_min(teams.size, threads->count / teams.count);
    team_loop loop = {threads, teams, count, teams.count, work, context};
    for (int team = 0; teams.size > 1 && team < teams.count; team++) {
        lt_threads *members = &threads->teams[team];
        enlist(members, threads->members + (int64_t)team * teams.size, teams.size);
        members->started = teams.size - 1;
        atomic_store(&members->stopping, false);
    }
    hand_out(threads, 1, teams.count * teams.size - 1, take_place, &loop);
    wake(threads, &threads->for_work);
    lead_team(&loop, 0);
    run_items(threads->workers);
    wait_until(threads->workers, &threads->for_finish, has_finished);
}

#include "threads.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "fibre.h"
#include "ordering.h"

/* Each fibre has a stack, above pages that catch its overflow. */
#define STACK_BYTES ((size_t)128 << 10)
#define GUARD_BYTES ((size_t)64 << 10)
#define ALL_STACK_BYTES (MAX_BLOCK_THREADS * (STACK_BYTES + GUARD_BYTES))

ENTRY_POINT emulated_index threadIdx, blockIdx, blockDim, gridDim;

typedef enum thread_state { ENDED, READY, AT_BARRIER, AT_SHUFFLE, AT_BALLOT, AT_WARP_BARRIER } thread_state;

typedef struct thread {
    thread_state state;
    fibre fibre;
    emulated_index index;
    unsigned mask;
    int source;
    uint64_t given, result;
} thread;

static char *stacks;
static thread threads[MAX_BLOCK_THREADS];
static fibre scheduler;

static struct {
    const emulated_kernel *kernel;
    kernel_image image;
    const char *arguments;
    int threads, started, waiting, current;
} launch;

/* ---- On a fibre ---- */

static void make_current(int index) {
    launch.current = index;
    threadIdx = threads[index].index;
    enter_thread(index);
}

_Noreturn void abandon_kernel(void) {
    fibre ended;
    switch_fibre(&ended, scheduler);
    abort();
}

static _Noreturn void run_threads(void) {
    while (launch.started < launch.threads) {
        make_current(launch.started++);
        launch.kernel->run_thread(launch.arguments);
    }
    abandon_kernel();
}

static uint64_t wait_for_others(thread_state state, unsigned mask, uint64_t value, int source) {
    thread *self = &threads[launch.current];
    if (state != AT_BARRIER && !(mask >> launch.current % WARP & 1)) {
        fault(CUDA_ERROR_LAUNCH_FAILED, "thread %d of %s is not in its own mask", launch.current, operation_name());
        abandon_kernel();
    }
    self->state = state, self->mask = mask, self->given = value, self->source = source;
    launch.waiting++;
    switch_fibre(&self->fibre, scheduler);
    return self->result;
}

int emulated_barrier(int predicate) {
    return (int)wait_for_others(AT_BARRIER, 0, predicate != 0, 0);
}

unsigned long long emulated_shuffle(unsigned mask, unsigned long long value, int source) {
    return wait_for_others(AT_SHUFFLE, mask, value, source);
}

unsigned emulated_ballot(unsigned mask, int predicate) {
    return (unsigned)wait_for_others(AT_BALLOT, mask, predicate != 0, 0);
}

void emulated_warp_barrier(unsigned mask) {
    wait_for_others(AT_WARP_BARRIER, mask, 0, 0);
}

void emulated_trap(void) {
    fault(CUDA_ERROR_LAUNCH_FAILED, "%s has trapped", operation_name());
    abandon_kernel();
}

static inline bool lies_in(const void *address, const char *start, const char *end) {
    return (uintptr_t)address - (uintptr_t)start < (uintptr_t)end - (uintptr_t)start;
}

static inline bool is_shared(const void *address, size_t bytes) {
    return lies_in(address, launch.image.shared, launch.image.end) &&
           bytes <= (size_t)(launch.image.end - (const char *)address);
}

void emulated_atomic(const void *address, unsigned bytes) {
    allocation *block = allocation_at(address);
    if (block)
        expose(block);
    if ((uintptr_t)address % bytes)
        fault(CUDA_ERROR_MISALIGNED_ADDRESS, "%s has an unaligned atomic operand", operation_name());
    else if (!is_shared(address, bytes) && !(block && holds(block, address, bytes)))
        fault(CUDA_ERROR_ILLEGAL_ADDRESS, "%s has an atomic operand outside the card's memory", operation_name());
    else
        return;
    abandon_kernel();
}

void thread_accesses(const void *address, size_t bytes, bool writes) {
    if (lies_in(address, stacks, stacks + ALL_STACK_BYTES))
        return;
    bool allowed;
    if (is_shared(address, bytes))
        allowed = stamp_shared_bytes((size_t)((const char *)address - launch.image.shared), bytes, writes);
    else
        allowed = (!writes && lies_in(address, launch.image.start, launch.image.shared)) ||
                  access_memory(address, bytes, writes);
    if (!allowed)
        abandon_kernel();
}

/* ---- The scheduler ---- */

static bool release_barrier(void) {
    uint64_t votes = 0;
    for (int t = 0; t < launch.threads; t++) {
        if (threads[t].state != ENDED && threads[t].state != AT_BARRIER)
            return false;
        votes += threads[t].state == AT_BARRIER ? threads[t].given : 0;
    }
    for (int t = 0; t < launch.threads; t++)
        if (threads[t].state == AT_BARRIER)
            threads[t].state = READY, threads[t].result = votes;
    pass_barrier();
    return true;
}

/* The lanes that take part with this one, or 0 while some of them are elsewhere. Ended lanes are not waited for. */
static unsigned partners(const thread *warp, int lanes, const thread *self) {
    unsigned present = 0;
    for (int lane = 0; lane < lanes; lane++) {
        if (!(self->mask >> lane & 1) || warp[lane].state == ENDED)
            continue;
        if (warp[lane].state != self->state || warp[lane].mask != self->mask)
            return 0;
        present |= 1u << lane;
    }
    return present;
}

static void exchange(thread *warp, unsigned present, thread_state state) {
    unsigned ballot = 0;
    for (int lane = 0; lane < WARP; lane++)
        ballot |= present >> lane & 1 && warp[lane].given ? 1u << lane : 0;
    for (int lane = 0; lane < WARP; lane++) {
        if (!(present >> lane & 1))
            continue;
        int source = warp[lane].source;
        /* What an absent lane gives is undefined, so it is made a NaN. */
        warp[lane].result = state != AT_SHUFFLE ? ballot : present >> source & 1 ? warp[source].given : UINT64_MAX;
        warp[lane].state = READY;
    }
    if (state == AT_WARP_BARRIER)
        pass_warp_barrier((int)(warp - threads) / WARP);
}

static bool release_warps(void) {
    bool released = false;
    for (int t = 0; t < launch.threads; t++) {
        int first = t - t % WARP, lanes = launch.threads - first < WARP ? launch.threads - first : WARP;
        unsigned present = threads[t].state > AT_BARRIER ? partners(threads + first, lanes, &threads[t]) : 0;
        if (present)
            exchange(threads + first, present, threads[t].state);
        released |= present != 0;
    }
    return released;
}

static void resume_ready_threads(void) {
    for (int t = 0; t < launch.threads && fault_status() == CUDA_SUCCESS; t++) {
        if (threads[t].state != READY)
            continue;
        threads[t].state = ENDED;
        launch.waiting--;
        make_current(t);
        switch_fibre(&scheduler, threads[t].fibre);
    }
}

static void run_block(void) {
    memset(launch.image.shared, 0xff, (size_t)(launch.image.end - launch.image.shared));
    begin_block(launch.threads);
    launch.started = launch.waiting = 0;
    while (launch.started < launch.threads && fault_status() == CUDA_SUCCESS) {
        /* The tops are staggered, or else they would all compete for one set of the cache. */
        char *top = stacks + (size_t)(launch.waiting + 1) * (STACK_BYTES + GUARD_BYTES) - launch.waiting % 64 * 320;
        switch_fibre(&scheduler, new_fibre(top, run_threads));
    }
    while (launch.waiting > 0 && fault_status() == CUDA_SUCCESS) {
        if (!release_warps() && !release_barrier())
            fault(CUDA_ERROR_LAUNCH_FAILED, "a deadlock in %s: threads wait at different places", operation_name());
        resume_ready_threads();
    }
}

static void make_stacks(void) {
    stacks = mmap(NULL, ALL_STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stacks == MAP_FAILED)
        abort();
    for (size_t t = 0; t < MAX_BLOCK_THREADS; t++)
        mprotect(stacks + t * (STACK_BYTES + GUARD_BYTES) + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE);
}

static emulated_index index_in(emulated_index size, uint64_t linear) {
    return (emulated_index){linear % size.x, linear / size.x % size.y, linear / size.x / size.y};
}

void run_grid(const emulated_kernel *kernel, const kernel_image *image, emulated_index grid, emulated_index block,
              const char *arguments, size_t argument_bytes) {
    if (!stacks)
        make_stacks();
    launch.kernel = kernel, launch.image = *image;
    /* At the far end of a stack, reading them takes the shortest way through thread_accesses. */
    launch.arguments = memcpy(stacks + GUARD_BYTES, arguments, argument_bytes);
    launch.threads = (int)(block.x * block.y * block.z);
    gridDim = grid, blockDim = block;
    for (int t = 0; t < launch.threads; t++)
        threads[t] = (thread){.index = index_in(block, (uint64_t)t)};
    /* The last block goes first, since a kernel may count on no order. */
    for (uint64_t b = (uint64_t)grid.x * grid.y * grid.z; b-- > 0 && fault_status() == CUDA_SUCCESS;) {
        blockIdx = index_in(grid, b);
        run_block();
    }
}

#include "ordering.h"

#include <string.h>

/* A stamp holds the stream above a tick of this many bits, which counts from `base`. */
#define TICK_BITS 26
#define TICK_MASK ((UINT32_C(1) << TICK_BITS) - 1)
/* The ticks that one block may use up. */
#define BLOCK_RESERVE (UINT32_C(1) << 23)

static uint64_t base;
static uint32_t next_tick = 1;

static struct {
    const char *name;
    int stream;
    uint32_t seen[MAX_STREAMS]; /* For each stream, the first stamp that may not have ended before the operation. */
    uint32_t first, block, barrier, thread; /* The first stamps since each began, and the running thread's own. */
    uint32_t warp_barrier[MAX_BLOCK_THREADS / WARP];
    uint32_t threads, index;
} now;

static uint32_t shared_writers[SHARED_SPAN], shared_readers[SHARED_SPAN];

void merge_clock(vector_clock *into, const vector_clock *from) {
    for (int s = 0; s < MAX_STREAMS; s++)
        if (from->ticks[s] > into->ticks[s])
            into->ticks[s] = from->ticks[s];
}

static uint32_t stamp_of(int stream, uint32_t tick) {
    return (uint32_t)stream << TICK_BITS | tick;
}

static uint32_t take_ticks(uint32_t count) {
    next_tick += count;
    return stamp_of(now.stream, next_tick - count);
}

/* When ticks run out, the past is forgotten. That can hide a fault, or count a byte twice, but invents no fault. */
static void make_room_for_ticks(void) {
    if (next_tick < TICK_MASK - BLOCK_RESERVE)
        return;
    clear_stamps();
    memset(shared_writers, 0, sizeof shared_writers);
    memset(shared_readers, 0, sizeof shared_readers);
    base += next_tick;
    next_tick = 1;
    for (int s = 0; s < MAX_STREAMS; s++)
        now.seen[s] = stamp_of(s, 1);
    now.first = now.seen[now.stream];
}

void begin_operation(int stream, const vector_clock *clock, const char *name) {
    now.name = name;
    now.stream = stream;
    /* Starting afresh between operations keeps the counts of all but the largest kernels exact. */
    if (next_tick > TICK_MASK / 2)
        next_tick = TICK_MASK;
    make_room_for_ticks();
    for (int s = 0; s < MAX_STREAMS; s++)
        now.seen[s] = stamp_of(s, clock->ticks[s] > base ? (uint32_t)(clock->ticks[s] - base) : 1);
    now.first = now.seen[stream] = stamp_of(stream, next_tick);
    begin_block(1);
    enter_thread(0);
}

void end_operation(vector_clock *clock) {
    clock->ticks[now.stream] = base + next_tick;
}

const char *operation_name(void) {
    return now.name;
}

void begin_block(int threads) {
    make_room_for_ticks();
    now.threads = (uint32_t)threads;
    pass_barrier();
    now.block = now.barrier;
}

void pass_barrier(void) {
    now.barrier = take_ticks(now.threads);
    for (uint32_t warp = 0; warp * WARP < now.threads; warp++)
        now.warp_barrier[warp] = now.barrier;
}

void pass_warp_barrier(int warp) {
    now.warp_barrier[warp] = take_ticks(now.threads);
}

void enter_thread(int thread) {
    now.index = (uint32_t)thread;
    now.thread = now.warp_barrier[thread / WARP] + now.index;
}

static inline bool is_of_this_operation(uint32_t stamp) {
    return stamp >> TICK_BITS == (uint32_t)now.stream && stamp >= now.first;
}

/* True if the access with this stamp is sure to come before the running thread's. */
static inline bool comes_before(uint32_t stamp) {
    if (stamp == now.thread || stamp < now.seen[stamp >> TICK_BITS])
        return true;
    if (!is_of_this_operation(stamp) || stamp < now.block)
        return false;
    uint32_t warp = now.index / WARP;
    return stamp < now.barrier || ((stamp - now.block) % now.threads / WARP == warp && stamp < now.warp_barrier[warp]);
}

static bool conflict(uint32_t other, bool other_wrote, bool writes, const char *memory, size_t offset) {
    const char *does = writes ? "writes" : "reads", *did = other_wrote ? "writes" : "reads";
    if (is_of_this_operation(other))
        fault(CUDA_ERROR_LAUNCH_FAILED, "a race in %s: thread %u %s byte %zu of %s, which %s %s", now.name, now.index,
              does, offset, memory, other < now.block ? "another block" : "another thread of its block", did);
    else
        fault(CUDA_ERROR_LAUNCH_FAILED, "a missing wait: %s in stream %d %s byte %zu of %s, which stream %u %s",
              now.name, now.stream, does, offset, memory, other >> TICK_BITS, did);
    return false;
}

/* The length of the run of bytes that have the same stamps as the first, so that it is judged once. */
static inline size_t run_length(const uint32_t *writers, const uint32_t *readers, size_t limit) {
    size_t length = 1;
    while (length < limit && writers[length] == writers[0] && readers[length] == readers[0])
        length++;
    return length;
}

static inline void set_stamps(uint32_t *stamps, size_t count) {
    uint32_t own = now.thread;
    for (size_t i = 0; i < count; i++)
        stamps[i] = own;
}

int64_t stamp_bytes_of(allocation *block, const void *address, size_t bytes, bool writes) {
    const char *memory = block->kind == ON_CARD ? "the card's memory" : "pinned memory";
    int64_t fresh = 0;
    size_t at = (size_t)((const char *)address - block->data);
    for (size_t end = at + bytes, length; at < end; at += length) {
        uint32_t writer = block->writers[at], reader = block->readers[at];
        length = run_length(block->writers + at, block->readers + at, end - at);
        if (!comes_before(writer))
            return conflict(writer, true, writes, memory, at), -1;
        if (writes) {
            if (!comes_before(reader))
                return conflict(reader, false, true, memory, at), -1;
            fresh += is_of_this_operation(writer) ? 0 : (int64_t)length;
            set_stamps(block->writers + at, length);
        } else if (!is_of_this_operation(reader)) {
            fresh += is_of_this_operation(writer) ? 0 : (int64_t)length;
            set_stamps(block->readers + at, length);
        } else if (reader >= now.block && comes_before(reader)) {
            /* A reader that may run at the same time stays on record, for the case that this thread writes next. */
            set_stamps(block->readers + at, length);
        }
    }
    return fresh;
}

static inline bool is_of_this_block(uint32_t stamp) {
    return is_of_this_operation(stamp) && stamp >= now.block;
}

/* True if the byte was written before the latest barrier, and a read since then is on record. */
static inline bool is_being_shared(size_t at) {
    return shared_writers[at] < now.barrier && shared_readers[at] - now.barrier < now.threads;
}

bool stamp_shared_bytes(size_t at, size_t bytes, bool writes) {
    /* Most reads are of a tile that many threads read, and have nothing to add. */
    if (!writes && is_being_shared(at) && is_being_shared(at + bytes - 1))
        return true;
    for (size_t end = at + bytes, length; at < end; at += length) {
        uint32_t writer = shared_writers[at], reader = shared_readers[at];
        length = run_length(shared_writers + at, shared_readers + at, end - at);
        if (is_of_this_block(writer) && !comes_before(writer))
            return conflict(writer, true, writes, "shared memory", at);
        bool reader_is_done = !is_of_this_block(reader) || comes_before(reader);
        if (writes && !reader_is_done)
            return conflict(reader, false, true, "shared memory", at);
        if (reader_is_done)
            set_stamps((writes ? shared_writers : shared_readers) + at, length);
    }
    return true;
}

bool access_memory(const void *address, size_t bytes, bool writes) {
    allocation *block = allocation_at(address);
    if (!block || !holds(block, address, bytes)) {
        fault(CUDA_ERROR_ILLEGAL_ADDRESS, "%s %s %zu bytes at %p, outside all memory that the card can reach", now.name,
              writes ? "writes" : "reads", bytes, address);
        return false;
    }
    if (block->is_hidden)
        expose(block);
    int64_t fresh = block->writers ? stamp_bytes_of(block, address, bytes, writes) : 0;
    if (fresh > 0)
        *(block->kind == ON_CARD ? &counts.moved_bytes
          : writes               ? &counts.bytes_to_host
                                 : &counts.bytes_to_card) += fresh;
    return fresh >= 0;
}

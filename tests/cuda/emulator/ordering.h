/* Finds accesses to one byte that nothing puts in order, as ThreadSanitizer does for a host.
 *
 * Every thread gets a new tick at its start and after each barrier, and a copy or a library's call gets one in all. A
 * stamp is a tick with its stream, and each byte keeps the stamps of its last writer and of a reader. A vector clock
 * tells up to which tick the work of each stream is known to have ended. */
#ifndef LT_TESTS_EMULATOR_ORDERING_H
#define LT_TESTS_EMULATOR_ORDERING_H

#include "memory.h"

#define MAX_STREAMS 64
#define MAX_BLOCK_THREADS 1024
#define WARP 32
#define MAX_SHARED_BYTES (48 * 1024)
/* The linker may align the start of shared memory, which does not count against a kernel. */
#define SHARED_SPAN (MAX_SHARED_BYTES + 32)

typedef struct vector_clock {
    uint64_t ticks[MAX_STREAMS];
} vector_clock;

void merge_clock(vector_clock *into, const vector_clock *from);

/* These bracket one operation of a stream, whose clock the second advances. The name appears in faults. */
void begin_operation(int stream, const vector_clock *clock, const char *name);
void end_operation(vector_clock *clock);
const char *operation_name(void);

/* The course of a kernel. A thread is named by its linear index in the block. */
void begin_block(int threads);
void pass_barrier(void);
void pass_warp_barrier(int warp);
void enter_thread(int thread);

/* Checks and stamps bytes of a tracked allocation, and returns how many of them this operation had not yet accessed in
 * this way. Returns -1 after a fault. */
int64_t stamp_bytes_of(allocation *block, const void *address, size_t bytes, bool writes);

/* The same for a block's shared memory, whose earlier blocks do not matter. */
bool stamp_shared_bytes(size_t offset, size_t bytes, bool writes);

/* Checks, stamps and counts an access to the card's or to pinned memory. Returns false after a fault. */
bool access_memory(const void *address, size_t bytes, bool writes);

#endif

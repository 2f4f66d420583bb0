/* The facts about the host that plans and kernels depend on. They are found once, when a session opens, and passed on
 * from there, so a test can put in those of any other machine. Timings are no facts: they stand beside the kernels. */
#ifndef LT_BASE_HARDWARE_H
#define LT_BASE_HARDWARE_H

#include "base/cpu.h"

typedef struct lt_hardware {
    lt_isa isa;
    int threads;
    int other_threads;     /* For a team, the threads of the other teams. They share the way to the memory. */
    bool multiplies_pairs; /* True if the kernels should use the processor's bfloat16 dot products. */
    bool multiplies_bytes; /* True if the kernels should use its dot products of bytes. */

    int64_t private_cache_bytes; /* The second-level cache that one thread has. */
    int64_t shared_cache_bytes;  /* One thread's share of the caches beyond the second level. */
} lt_hardware;

/* Asks the processor and the system. The environment variables LOWTIDE_ISA and LOWTIDE_CACHE_BYTES replace their
 * answers, and a value that cannot be used is LT_ERROR_USAGE. */
lt_status lt_detect_hardware(int threads, lt_hardware *hardware, lt_error *error);

/* The facts of a machine with this instruction set, all its dot products that this processor has, and common caches. */
lt_hardware lt_typical_hardware(lt_isa isa, int threads);

/* Sets the sizes of the caches, or leaves them alone if the system does not tell. `root` is as in base/system.h. */
void lt_detect_caches(const char *root, lt_hardware *hardware);

/* The cache that all the threads have together. */
static inline double lt_cache_bytes(const lt_hardware *hardware) {
    return (double)(hardware->private_cache_bytes + hardware->shared_cache_bytes) * hardware->threads;
}

#endif

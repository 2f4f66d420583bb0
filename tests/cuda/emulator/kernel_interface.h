/* What passes between the emulator and a kernel that was compiled for the host. Both C and C++ read this, and it
 * includes nothing, since NVRTC has no standard headers. */
#ifndef LT_TESTS_EMULATOR_KERNEL_INTERFACE_H
#define LT_TESTS_EMULATOR_KERNEL_INTERFACE_H

#define EMULATED_MAX_PARAMETERS 32
/* A launch's arguments lie one after another, each at a multiple of this. */
#define EMULATED_PARAMETER_ALIGNMENT 16

typedef struct emulated_index {
    unsigned x, y, z;
} emulated_index;

typedef struct emulated_kernel {
    void (*run_thread)(const char *arguments);
    unsigned max_threads;
    int parameters;
    unsigned parameter_bytes[EMULATED_MAX_PARAMETERS];
} emulated_kernel;

#pragma GCC visibility push(default)

/* Waits for the block's other threads that are still running, and returns how many of all gave a true predicate. */
int emulated_barrier(int predicate);

/* These wait for the lanes in `mask`. The first returns the value of the lane `source`, the second has a bit for each
 * lane with a true predicate, and only the third puts accesses to memory in order. */
unsigned long long emulated_shuffle(unsigned mask, unsigned long long value, int source);
unsigned emulated_ballot(unsigned mask, int predicate);
void emulated_warp_barrier(unsigned mask);

/* Checks the address of an atomic operation. Such operations do not race, and move no bytes that are counted. */
void emulated_atomic(const void *address, unsigned bytes);

void emulated_trap(void);

#pragma GCC visibility pop

#endif

/* Runs a kernel's grid. Blocks run one after another, and so do a block's threads, on one fibre, until one of them has
 * to wait for others. That thread keeps the fibre, and a new one goes on with the rest. */
#ifndef LT_TESTS_EMULATOR_THREADS_H
#define LT_TESTS_EMULATOR_THREADS_H

#include "card.h"
#include "kernel_interface.h"

/* The memory of a compiled kernel's own library. */
typedef struct kernel_image {
    char *start, *shared, *end; /* Code and constants come first, and then shared memory. */
} kernel_image;

void run_grid(const emulated_kernel *kernel, const kernel_image *image, emulated_index grid, emulated_index block,
              const char *arguments, size_t argument_bytes);

/* Checks an access by the running thread, and does not return if it is a fault. */
void thread_accesses(const void *address, size_t bytes, bool writes);

/* Ends the running kernel after a fault. */
_Noreturn void abandon_kernel(void);

#endif

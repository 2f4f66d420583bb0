/* The image libraries are a fifth of a static command, and every budget would have to hold them. cmake/images.ld has
 * the linker gather their code in one range, so that it can be evicted as a whole. */
#define _GNU_SOURCE
#include "code.h"

#ifdef IMAGE_CODE_IS_GATHERED
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

extern char image_code_start[], image_code_end[];

/* MADV_RANDOM splits the range into a mapping of its own, so that page faults nearby do not map its pages ahead. */
int64_t set_aside_image_code(void) {
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    char *start = image_code_start + -(uintptr_t)image_code_start % page;
    int64_t bytes = (intptr_t)((uintptr_t)image_code_end / page * page - (uintptr_t)start);
    bool apart =
        bytes > 0 && !madvise(start, (size_t)bytes, MADV_RANDOM) && !madvise(start, (size_t)bytes, MADV_DONTNEED);
    return apart ? bytes : 0;
}
#else
int64_t set_aside_image_code(void) {
    return 0;
}
#endif

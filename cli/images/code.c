/* The libraries' code is a fifth of a static command, and every budget would have to hold it. Where the linker has
 * gathered it, a run without images keeps it out of memory, and so need not count it. */
#define _GNU_SOURCE
#include "images.h"

#ifdef IMAGE_CODE_IS_GATHERED
#include <sys/mman.h>
#include <unistd.h>

extern char image_code_start[], image_code_end[];

/* The advice makes the pages a mapping of their own, which faults on their neighbours do not bring in. */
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

/* The image libraries are half of a static command, and every budget would have to hold them. cmake/images.ld has the
 * linker gather their code in ranges, so that each can be evicted as a whole. */
#define _GNU_SOURCE
#include "code.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

void return_freed_memory(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

#ifdef IMAGE_CODE_IS_GATHERED
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

extern char basic_code_start[], webp_code_start[], tiff_code_start[], image_code_end[];
extern char unwinding_start[], unwinding_end[];

/* MADV_RANDOM splits the range into a mapping of its own, so that page faults nearby do not map its pages ahead. The
 * page between two ranges is left out, which keeps their mappings from merging. */
static int64_t set_aside(char *from, const char *to) {
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    char *start = from + (page - (uintptr_t)from % page);
    int64_t bytes = (intptr_t)((uintptr_t)to / page * page - (uintptr_t)start);
    bool apart =
        bytes > 0 && !madvise(start, (size_t)bytes, MADV_RANDOM) && !madvise(start, (size_t)bytes, MADV_DONTNEED);
    return apart ? bytes : 0;
}

int64_t set_aside_code(code_range range) {
    char *const bounds[] = {basic_code_start, webp_code_start, tiff_code_start, image_code_end};
    return set_aside(bounds[range], bounds[range + 1]);
}

int64_t set_aside_unwinding(void) {
    return set_aside(unwinding_start, unwinding_end);
}
#else
int64_t set_aside_code(code_range range) {
    (void)range;
    return 0;
}

int64_t set_aside_unwinding(void) {
    return 0;
}
#endif

#define _GNU_SOURCE
#define _DARWIN_C_SOURCE
#include "base/pages.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/integers.h"

#define HUGE_PAGE (2 * LT_MIB)
#define READ_WRITE (PROT_READ | PROT_WRITE)

int64_t lt_page_bytes(void) {
    return sysconf(_SC_PAGESIZE);
}

static char *map_pages(int64_t bytes, int protection) {
    void *memory = mmap(NULL, (size_t)bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

/* Under `ulimit -v` or `ulimit -d`, addresses count as much as memory does, so none can be held in reserve. */
static bool is_limited(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

bool lt_addresses_are_free(void) {
    return !is_limited(RLIMIT_AS);
}

/* Aligns a large range to a huge page. The kernel uses a huge page only where it lies wholly inside the writable part,
 * so the tail gets small pages, and no more becomes resident than is counted. */
char *lt_pages_map(int64_t bytes, bool usable) {
    int protection = usable ? READ_WRITE : PROT_NONE;
    if (bytes < HUGE_PAGE)
        return map_pages(bytes, protection);
    char *wide = map_pages(bytes + HUGE_PAGE, protection);
    if (!wide)
        return is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA) ? map_pages(bytes, protection) : NULL;
    size_t lead = -(uintptr_t)wide % HUGE_PAGE;
    if (lead)
        munmap(wide, lead);
    munmap(wide + lead + bytes, HUGE_PAGE - lead);
#if defined(MADV_HUGEPAGE)
    madvise(wide + lead, (size_t)bytes, MADV_HUGEPAGE);
#endif
    return wide + lead;
}

void lt_pages_unmap(char *range, int64_t bytes) {
    munmap(range, (size_t)bytes);
}

bool lt_pages_commit(char *first, int64_t bytes) {
    return mprotect(first, (size_t)bytes, READ_WRITE) == 0;
}

bool lt_pages_decommit(char *first, int64_t bytes) {
    if (!lt_addresses_are_free())
        return false;
#if defined(__linux__)
    return madvise(first, (size_t)bytes, MADV_DONTNEED) == 0 && mprotect(first, (size_t)bytes, PROT_NONE) == 0;
#else /* elsewhere MADV_DONTNEED is only a hint */
    return mmap(first, (size_t)bytes, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
#endif
}

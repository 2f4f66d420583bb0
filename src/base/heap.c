#define _GNU_SOURCE
#include <sys/mman.h>
#include <unistd.h>

#include "base/integers.h"
#include "base/memory.h"
#include "base/sanitizer.h"

#define HUGE_PAGE (2 * LT_MIB)
#define LARGEST_BLOCK (INT64_C(1) << 46)

int64_t lt_heap_rounded(int64_t bytes) {
    return lt_round_up(lt_max(bytes, 1), sysconf(_SC_PAGESIZE));
}

static char *map_pages(int64_t bytes) {
    void *memory = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

/* Starts the block on a huge page. The kernel uses one only where it lies wholly inside a mapping, so the tail gets
 * small pages and no more than `bytes` can become resident. */
static char *map_huge_pages(int64_t bytes) {
    char *wide = map_pages(bytes + HUGE_PAGE);
    if (!wide)
        return NULL;
    size_t lead = -(uintptr_t)wide % HUGE_PAGE;
    if (lead)
        munmap(wide, lead);
    munmap(wide + lead + bytes, HUGE_PAGE - lead);
#if defined(MADV_HUGEPAGE)
    madvise(wide + lead, (size_t)bytes, MADV_HUGEPAGE);
#endif
    return wide + lead;
}

void *lt_heap_alloc(lt_heap *heap, int64_t bytes) {
    if (++heap->allocations == heap->fail_at || bytes < 0 || bytes > LARGEST_BLOCK)
        return NULL;
    int64_t rounded = lt_heap_rounded(bytes);
    char *memory = rounded >= HUGE_PAGE ? map_huge_pages(rounded) : map_pages(rounded);
    if (!memory)
        return NULL;
    LT_POISON(memory + bytes, rounded - bytes);
    heap->live += rounded;
    heap->peak = lt_max(heap->peak, heap->live);
    return memory;
}

void lt_heap_free(lt_heap *heap, void *memory, int64_t bytes) {
    if (!memory)
        return;
    int64_t rounded = lt_heap_rounded(bytes);
    LT_UNPOISON(memory, rounded);
    munmap(memory, (size_t)rounded);
    heap->live -= rounded;
}

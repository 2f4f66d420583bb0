#define _GNU_SOURCE
#include <sys/mman.h>
#include <unistd.h>

#include "base/integers.h"
#include "base/memory.h"
#include "base/sanitizer.h"

#define HUGE_PAGE (2 * LT_MIB)
#define LARGEST_BLOCK (INT64_C(1) << 46)
#define READ_WRITE (PROT_READ | PROT_WRITE)

int64_t lt_heap_rounded(int64_t bytes) {
    return lt_round_up(lt_max(bytes, 1), sysconf(_SC_PAGESIZE));
}

static bool admit(lt_heap *heap, int64_t bytes) {
    for (; heap; heap = heap->parent) {
        if (++heap->allocations == heap->fail_at)
            return false;
        if (heap->reclaim && heap->live + bytes > heap->ceiling)
            heap->reclaim(heap->owner, heap->live + bytes - heap->ceiling);
    }
    return true;
}

static void count(lt_heap *heap, int64_t bytes) {
    for (; heap; heap = heap->parent) {
        heap->live += bytes;
        heap->peak = lt_max(heap->peak, heap->live);
    }
}

static char *map_pages(int64_t bytes, int protection) {
    void *memory = mmap(NULL, (size_t)bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

/* Starts a large range on a huge page. The kernel uses one only where it lies wholly inside the writable part, so the
 * tail gets small pages, and no more becomes resident than is counted. */
static char *map_range(int64_t bytes, int protection) {
    if (bytes < HUGE_PAGE)
        return map_pages(bytes, protection);
    char *wide = map_pages(bytes + HUGE_PAGE, protection);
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
    if (bytes < 0 || bytes > LARGEST_BLOCK)
        return NULL;
    int64_t rounded = lt_heap_rounded(bytes);
    char *memory = admit(heap, rounded) ? map_range(rounded, READ_WRITE) : NULL;
    if (!memory)
        return NULL;
    LT_POISON(memory + bytes, rounded - bytes);
    count(heap, rounded);
    return memory;
}

void lt_heap_free(lt_heap *heap, void *memory, int64_t bytes) {
    if (!memory)
        return;
    int64_t rounded = lt_heap_rounded(bytes);
    count(heap, -rounded);
    LT_UNPOISON(memory, rounded);
    munmap(memory, (size_t)rounded);
}

static void free_block(lt_heap *heap, lt_elastic *block) {
    if (block->memory)
        munmap(block->memory, (size_t)block->capacity);
    count(heap, -block->bytes);
    *block = (lt_elastic){0};
}

static void shrink_block(lt_heap *heap, lt_elastic *block, int64_t bytes) {
    size_t excess = (size_t)(block->bytes - bytes);
    if (madvise(block->memory + bytes, excess, MADV_DONTNEED) != 0 ||
        mprotect(block->memory + bytes, excess, PROT_NONE) != 0) {
        free_block(heap, block);
        return;
    }
    count(heap, bytes - block->bytes);
    block->bytes = bytes;
}

static bool grow_block(lt_heap *heap, lt_elastic *block, int64_t bytes) {
    if (bytes > block->capacity)
        free_block(heap, block);
    if (!admit(heap, bytes - block->bytes))
        return false;
    if (!block->memory) {
        block->memory = map_range(bytes, PROT_NONE);
        block->capacity = block->memory ? bytes : 0;
    }
    if (!block->memory || mprotect(block->memory, (size_t)bytes, READ_WRITE) != 0)
        return false;
    count(heap, bytes - block->bytes);
    block->bytes = bytes;
    return true;
}

bool lt_elastic_resize(lt_heap *heap, lt_elastic *block, int64_t bytes) {
    if (bytes <= 0) {
        free_block(heap, block);
        return true;
    }
    if (bytes > LARGEST_BLOCK)
        return false;
    bytes = lt_heap_rounded(bytes);
    if (bytes < block->bytes)
        shrink_block(heap, block, bytes);
    return bytes == block->bytes || grow_block(heap, block, bytes);
}

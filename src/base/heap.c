#include "base/integers.h"
#include "base/memory.h"
#include "base/pages.h"
#include "base/sanitizer.h"

#define LARGEST_BLOCK (INT64_C(1) << 46)

int64_t lt_heap_rounded(int64_t bytes) {
    return lt_round_up(lt_max(bytes, 1), lt_page_bytes());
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

void *lt_heap_alloc(lt_heap *heap, int64_t bytes) {
    if (bytes < 0 || bytes > LARGEST_BLOCK)
        return NULL;
    int64_t rounded = lt_heap_rounded(bytes);
    char *memory = admit(heap, rounded) ? lt_pages_map(rounded, true) : NULL;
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
    lt_pages_unmap(memory, rounded);
}

static void free_block(lt_heap *heap, lt_elastic *block) {
    if (block->memory)
        lt_pages_unmap(block->memory, block->capacity);
    count(heap, -block->bytes);
    *block = (lt_elastic){0};
}

static void shrink_block(lt_heap *heap, lt_elastic *block, int64_t bytes) {
    if (!lt_pages_decommit(block->memory + bytes, block->bytes - bytes)) {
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
        block->memory = lt_pages_map(bytes, false);
        block->capacity = block->memory ? bytes : 0;
    }
    if (!block->memory || !lt_pages_commit(block->memory, bytes))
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

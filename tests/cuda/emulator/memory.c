#include "memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* A card aligns to no more than this, so code that counts on whole pages is found out. */
#define CARD_ALIGNMENT 256
/* New memory is filled with NaNs up to here. Filling more would make a large arena resident for nothing. */
#define FILLED_BYTES ((size_t)64 << 20)

allocation *allocations;

static void *map(size_t bytes) {
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

static size_t margin(const allocation *block) {
    return block->kind == ON_CARD ? CARD_ALIGNMENT : 0;
}

static size_t stamp_bytes(const allocation *block) {
    return 2 * sizeof(uint32_t) * block->bytes;
}

static void count(const allocation *block, int64_t change) {
    if (block->kind == ON_CARD && block->is_borrowed)
        return;
    int64_t *held = block->kind == ON_CARD ? &counts.held_bytes : &counts.pinned_bytes;
    int64_t *peak = block->kind == ON_CARD ? &counts.peak_bytes : &counts.peak_pinned_bytes;
    *held += change;
    if (*held > *peak)
        *peak = *held;
}

static void set_hidden(allocation *block, bool hidden) {
    if (block->kind == ON_CARD && !block->is_borrowed && block->is_hidden != hidden)
        mprotect(block->data - margin(block), block->bytes + margin(block), hidden ? 0 : PROT_READ | PROT_WRITE);
    block->is_hidden = hidden;
}

allocation *add_allocation(memory_kind kind, void *data, size_t bytes) {
    if (bytes > (size_t)1 << 40 || (kind == ON_CARD && (int64_t)bytes > card.memory_bytes - counts.held_bytes))
        return NULL;
    allocation fresh = {.next = allocations, .kind = kind, .is_borrowed = data != NULL, .data = data, .bytes = bytes};
    if (!fresh.is_borrowed) {
        char *pages = map(bytes + margin(&fresh));
        if (!pages)
            return NULL;
        fresh.data = pages + margin(&fresh);
        memset(fresh.data, 0xff, bytes < FILLED_BYTES ? bytes : FILLED_BYTES);
    }
    if (card.tracks_bytes) {
        fresh.writers = map(stamp_bytes(&fresh));
        if (!fresh.writers)
            abort();
        fresh.readers = fresh.writers + bytes;
    }
    allocations = allocate(sizeof fresh);
    *allocations = fresh;
    set_hidden(allocations, true);
    count(allocations, (int64_t)bytes);
    return allocations;
}

void remove_allocation(allocation *block) {
    allocation **link = &allocations;
    while (*link != block)
        link = &(*link)->next;
    *link = block->next;
    count(block, -(int64_t)block->bytes);
    if (!block->is_borrowed)
        munmap(block->data - margin(block), block->bytes + margin(block));
    if (block->writers)
        munmap(block->writers, stamp_bytes(block));
    free(block);
}

allocation *allocation_at(const void *address) {
    allocation *block = allocations;
    while (block && !holds(block, address, 1))
        block = block->next;
    return block;
}

void expose(allocation *block) {
    set_hidden(block, false);
}

void hide_card_memory(void) {
    for (allocation *block = allocations; block; block = block->next)
        set_hidden(block, true);
}

ENTRY_POINT bool emulated_gpu_adopt(void *memory, size_t bytes) {
    LOCKED;
    return add_allocation(ON_CARD, memory, bytes) != NULL;
}

ENTRY_POINT void emulated_gpu_disown(void *memory) {
    LOCKED;
    remove_allocation(allocation_at(memory));
}

void clear_stamps(void) {
    for (const allocation *block = allocations; block; block = block->next)
        if (block->writers)
            madvise(block->writers, stamp_bytes(block), MADV_DONTNEED);
}

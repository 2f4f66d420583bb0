/* The card's memory and pinned memory. The card's pages are unreadable except while the card works. */
#ifndef LT_TESTS_EMULATOR_MEMORY_H
#define LT_TESTS_EMULATOR_MEMORY_H

#include "card.h"

typedef enum memory_kind { ON_CARD, PINNED, REGISTERED } memory_kind;

typedef struct allocation {
    struct allocation *next;
    memory_kind kind;
    bool is_hidden;
    bool is_borrowed; /* The host has allocated it. It is never hidden, and does not count as held on the card. */
    char *data;
    size_t bytes;
    uint32_t *writers, *readers; /* A stamp for each byte, as ordering.h describes, or NULL if it is not tracked. */
} allocation;

extern allocation *allocations;

/* Returns NULL if the card or the host is full. `data` is the memory to register or to adopt, or else NULL. */
allocation *add_allocation(memory_kind kind, void *data, size_t bytes);
void remove_allocation(allocation *block);

/* The allocation that holds this byte, or NULL. */
allocation *allocation_at(const void *address);

static inline bool holds(const allocation *block, const void *address, size_t bytes) {
    size_t offset = (uintptr_t)address - (uintptr_t)block->data;
    return offset < block->bytes && bytes <= block->bytes - offset;
}

/* Changing the protection of pages is slow, so work exposes only the allocations that it reaches. */
void expose(allocation *block);
void hide_card_memory(void);

/* Sets every stamp to 0. */
void clear_stamps(void);

#endif

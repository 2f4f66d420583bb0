/* Holds one region in the most awkward ways that a view allows, with poison all around it. */
#ifndef LT_TESTS_AWKWARD_BUFFER_H
#define LT_TESTS_AWKWARD_BUFFER_H

#include "graph/view.h"
#include "support/testing.h"

/* A float made of these bytes is NaN. */
#define POISON 0xff

typedef struct awkward_buffer {
    lt_view view;
    lt_region region;
    int64_t element_bytes;
    unsigned char *memory;
    int64_t bytes;
} awkward_buffer;

/* Poisoned and aligned to LT_ALIGNMENT. */
void *poisoned_memory(int64_t bytes);
void free_poisoned(void *memory);
bool is_poison(const void *memory, int64_t bytes);

/* Dense, or with gaps and a ring, as chance has it. */
awkward_buffer awkward_buffer_make(rng *random, const lt_region *region, int64_t element_bytes);
void awkward_buffer_free(awkward_buffer *buffer);

/* Copies the region in from a whole row-major tensor. */
void awkward_buffer_fill(const awkward_buffer *buffer, const lt_shape *shape, const void *whole);

/* Moves the region out to `dense`, leaving poison. False if anything outside the region had been written. */
bool awkward_buffer_drain(const awkward_buffer *buffer, void *dense);

#endif

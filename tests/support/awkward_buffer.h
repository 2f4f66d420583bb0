/* A buffer that holds one region of a tensor in the most awkward layouts that a view allows. All the bytes around the
 * region are poisoned, so that stray reads and writes show. */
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

/* Allocates memory that is filled with POISON and aligned to LT_ALIGNMENT. */
void *poisoned_memory(int64_t bytes);
void free_poisoned(void *memory);
bool is_poison(const void *memory, int64_t bytes);

/* Chooses the layout at random. It may be dense, or have gaps and a ring. */
awkward_buffer awkward_buffer_make(rng *random, const lt_region *region, int64_t element_bytes);
void awkward_buffer_free(awkward_buffer *buffer);

/* Copies the region in from a whole row-major tensor. */
void awkward_buffer_fill(const awkward_buffer *buffer, const lt_shape *shape, const void *whole);

/* Copies the region out to `dense`, and poisons it again. Returns false if anything outside the region was written. */
bool awkward_buffer_drain(const awkward_buffer *buffer, void *dense);

#endif

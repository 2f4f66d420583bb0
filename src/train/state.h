/* A trainer's state is one range of bytes that holds the weights and the optimiser's moments. Its beginning is in
 * memory, and the rest is in a spill file at the same offsets. */
#ifndef LT_TRAIN_STATE_H
#define LT_TRAIN_STATE_H

#include "graph/storage.h"

typedef struct lt_state {
    lt_heap heap;
    lt_file *file; /* NULL without a spill directory. */
    int64_t bytes;
    int64_t resident; /* The number of bytes that are to be in memory. No tensor straddles this offset. */
    int64_t held;     /* The number that are in memory now. lt_state_allocate makes it equal to `resident`. */
    lt_resizable_block memory;
    bool exists;
} lt_state;

/* Allocates the state, filled with zeros. If it exists already and `resident` has been lowered, this moves the
 * difference to the file. */
lt_status lt_state_allocate(lt_state *state, lt_error *error);

/* Frees the memory. The state may be allocated again. */
void lt_state_release(lt_state *state);

lt_storage lt_state_at(const lt_state *state, int64_t offset);

#endif

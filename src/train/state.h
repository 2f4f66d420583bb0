/* The bytes that last from step to step: weights and moments. The first `resident` are in memory, and the rest in a
 * file at the same offsets. */
#ifndef LT_TRAIN_STATE_H
#define LT_TRAIN_STATE_H

#include "graph/storage.h"

typedef struct lt_state {
    lt_heap heap;
    lt_file *file; /* NULL without a spill directory */
    int64_t bytes;
    int64_t resident; /* no tensor straddles it */
    int64_t held;     /* what `resident` was when the state was last realised */
    lt_elastic memory;
    bool exists;
} lt_state;

/* Makes the state, as zeros. Where it exists and `resident` has been lowered, moves the difference to the file. */
lt_status lt_state_realise(lt_state *state, lt_error *error);

/* Frees the memory. It may be made again. */
void lt_state_release(lt_state *state);

lt_storage lt_state_at(const lt_state *state, int64_t offset);

#endif

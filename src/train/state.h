/* A trainer's state is one range of bytes that holds the weights and the optimiser's moments. Its beginning is in
 * memory, and the rest is in a spill file at the same offsets. A device holds a part out of that beginning:
 *
 *     0          device_from         device_to         resident        bytes
 *     |  host    |  device           |  host           |  file         | */
#ifndef LT_TRAIN_STATE_H
#define LT_TRAIN_STATE_H

#include "graph/backend.h"

typedef struct lt_state {
    lt_heap heap, device_heap;
    const lt_backend *backend;
    lt_file *file; /* NULL without a spill directory. */
    int64_t bytes;

    /* No tensor straddles any of these offsets. The device's part cannot change once the state exists. */
    int64_t device_from, device_to;
    int64_t resident; /* Where the part that is to be in memory ends. */
    int64_t held;     /* Where it ends now. lt_state_allocate makes it equal to `resident`. */

    lt_resizable_block memory, on_device;
    bool exists;
} lt_state;

/* The bytes that are to be in the host's memory. */
static inline int64_t lt_state_host_bytes(const lt_state *state) {
    return state->resident - (state->device_to - state->device_from);
}

/* The size of the block that is to be on the device. */
int64_t lt_state_device_bytes(const lt_state *state);

static inline bool lt_state_is_on_device(const lt_state *state, int64_t offset) {
    return offset >= state->device_from && offset < state->device_to;
}

/* Allocates the state, filled with zeros. If it exists already and `resident` has been lowered, this moves the
 * difference to the file. */
lt_status lt_state_allocate(lt_state *state, lt_error *error);

/* Frees the memory. The state may be allocated again. */
void lt_state_release(lt_state *state);

lt_storage lt_state_at(const lt_state *state, int64_t offset);

#endif

/* A memory space is a place where tensors lie: the host's memory, a file, a device's memory. A space is no backend.
 * A backend names the space of its arena and the space that it spills to, and several backends may share a space. */
#ifndef LT_GRAPH_SPACE_H
#define LT_GRAPH_SPACE_H

#include "base/hardware.h"
#include "graph/storage.h"

typedef struct lt_space lt_space;

typedef enum lt_direction {
    LT_TO_ARENA,  /* A load: from a tensor's storage to a view of the arena. */
    LT_FROM_ARENA /* A save: from the view to the storage. */
} lt_direction;

/* One asynchronous copy of a region. It holds its own description, since the caller's may be gone before the copy
 * ends. A zeroed one is idle, and it can be used again and again. */
typedef struct lt_copy {
    const lt_space *space; /* The space that is carrying it out, or NULL while it is idle. */
    lt_direction direction;
    lt_storage storage;
    const lt_shape *shape; /* The shape of the whole tensor. */
    int element_bytes;
    lt_region region;
    lt_view view;
    lt_threads *threads; /* The host's pool, or NULL. */

    /* On a device, a load need wait only for the kernels before this mark. The caller sets it before each start. */
    int after;

    lt_status status; /* The space sets this, with `error`, by the time that the copy has ended. */
    lt_error error;
} lt_copy;

struct lt_space {
    /* Allocates, grows, shrinks or, for 0 bytes, frees a block, and counts it in `heap`. It has the contract of
     * lt_block_resize in base/memory.h. NULL for files, which grow as they are written. */
    bool (*resize)(const lt_space *space, lt_heap *heap, lt_resizable_block *block, int64_t bytes);

    /* Starts a copy, and returns true if it is still under way, or false if it has ended already. A device's space
     * is given every load and save of an arena that lies in it, whatever the storage at the other end. */
    bool (*start)(lt_copy *copy);

    /* Returns when a copy that was left under way has ended. A device need only make its later kernels wait for the
     * copy, which then ends when the device is settled. NULL if `start` leaves no copy under way. */
    void (*wait)(lt_copy *copy);

    /* For a space that holds an arena. Each of `rows` rows, which lie `pitch` bytes apart, gets `bytes` bytes moved
     * from offset `shift` to its start. The two ranges may overlap. */
    void (*slide)(const lt_space *space, char *data, int64_t rows, int64_t pitch, int64_t shift, int64_t bytes);

    /* For a space that is spilled to. The estimated time of a copy that comes in `runs` contiguous pieces. */
    double (*copy_seconds)(const lt_space *space, const lt_hardware *hardware, lt_direction direction, double runs,
                           double bytes);
};

/* The host's memory. Kernels whose arena lies here also use the caller's tensors in place, without a copy. */
extern const lt_space lt_host_space;

/* Files. A large write goes on behind the computation, on one thread of the pool. */
extern const lt_space lt_file_space;

/* Waits for what `copy` was doing, and then starts it on a transfer whose view lies in `arena_space`. Until the copy
 * has been waited for, nothing may use its destination or change its source. */
lt_status lt_copy_start(lt_copy *copy, const lt_space *arena_space, lt_direction direction, const lt_transfer *transfer,
                        lt_error *error);

/* Returns the copy's status once it has ended, or LT_OK at once if it is idle. `error` may be NULL. */
lt_status lt_copy_wait(lt_copy *copy, lt_error *error);

/* Carries a copy out before returning, and sets its status. Its view must be one that the host can address. */
void lt_copy_on_host(lt_copy *copy, lt_threads *threads);

#endif

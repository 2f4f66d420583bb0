/* A device is a processor with a memory and a budget of its own, which works behind the host's back: its kernels and
 * copies are only queued when they are started. A backend that computes on the host has no device. */
#ifndef LT_GRAPH_DEVICE_H
#define LT_GRAPH_DEVICE_H

#include "graph/op.h"

/* What some work on a device comes to. */
typedef struct lt_traffic {
    double moved_bytes, link_bytes, launches; /* See lt_cost. */
} lt_traffic;

static inline void lt_add_traffic(lt_traffic *total, lt_traffic more) {
    total->moved_bytes += more.moved_bytes;
    total->link_bytes += more.link_bytes;
    total->launches += more.launches;
}

/* The first kernel that has failed on its data. */
typedef struct lt_fault {
    const lt_node *node;
    bool overflowed; /* True if it has only set the flag that lt_call.overflowed stands for. */
} lt_fault;

typedef struct lt_device lt_device;

struct lt_device {
    const char *model;      /* The name of the card, or of its profile. */
    int64_t default_budget; /* What was free when it was opened, less room for its libraries' code. */
    int64_t block_bytes;    /* Its memory is allocated in multiples of this. */
    int64_t fixed_bytes;    /* What the backend holds on the device, apart from the blocks of its arena's space. */
    int64_t host_bytes;     /* What the backend and its libraries hold on the host. */
    int64_t shared_bytes;   /* The part of `host_bytes` that all devices of a process share. */

    /* Replaces the caller's stream that the device was opened with. No work may be under way. */
    void (*set_stream)(const lt_device *device, void *stream);

    /* The calling thread may start kernels and copies only between these two calls. */
    lt_status (*enter)(const lt_device *device, lt_error *error);
    void (*leave)(const lt_device *device);

    /* Names the present place in the queue of kernels, for lt_copy.after. */
    int (*mark)(const lt_device *device);

    /* Waits until all kernels and copies have ended. If a kernel for a node of `graph` has failed, this sets `fault`,
     * and fails too unless that was an overflow. */
    lt_status (*settle)(const lt_device *device, const lt_graph *graph, lt_fault *fault, lt_error *error);

    /* Copies bytes to or from an address on the device, and waits for that. It needs no `enter`. */
    lt_status (*exchange)(const lt_device *device, bool writing, char *address, void *data, int64_t bytes,
                          lt_error *error);

    /* Records why a block of this size could not be allocated on the device, or for 0 bytes, pinned on the host. */
    lt_status (*explain_shortage)(const lt_device *device, int64_t bytes, lt_error *error);

    /* What the backend's `update` takes for `count` elements. Of the weight and its moments, `on_host` lie there. */
    lt_traffic (*update_traffic)(int64_t count, int moments, int on_host);
};

#endif

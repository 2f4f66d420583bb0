/* A backend computes primitives on one kind of device. It is a table: a kernel with its cost model for each kind of
 * primitive, and a few facts for the planner. The planner and the executor know nothing else about a device.
 * docs/architecture.md lists what adding one takes. */
#ifndef LT_GRAPH_BACKEND_H
#define LT_GRAPH_BACKEND_H

#include <stdatomic.h>

#include "base/hardware.h"
#include "base/threads.h"
#include "graph/graph.h"
#include "graph/space.h"
#include "graph/update.h"

#define LT_MAX_ALGORITHMS 8

typedef struct lt_backend lt_backend;

struct lt_rewrite; /* See passes/rewrite.h. */
typedef void (*lt_graph_pass)(struct lt_rewrite *rewrite);

/* What a plan is made for. Equal graphs, budgets and machines give equal plans. */
typedef struct lt_machine {
    const lt_backend *backend;
    lt_hardware hardware;
    bool direct_sums; /* True if the user has ruled out algorithms that transform their operands, such as Winograd. */
} lt_machine;

/* The part of a machine that each of so many teams has. The number must divide the threads. */
static inline lt_machine lt_team_machine(const lt_machine *machine, int teams) {
    lt_machine part = *machine;
    part.hardware.threads /= teams;
    part.hardware.other_threads = machine->hardware.threads - part.hardware.threads;
    return part;
}

/* What one call of a kernel takes. */
typedef struct lt_cost {
    double seconds;        /* The estimate for all threads together, with the operands in the caches. */
    double multiply_adds;  /* The number that the call carries out, or 0 where they do not dominate its time. */
    int64_t scratch_bytes; /* The workspace for all threads together. The kernel may allocate nothing else. */
    int64_t element_bytes; /* For a packing primitive, the size of one packed block. Other kernels leave it 0. */

    /* Only a device with a memory of its own counts these. */
    double moved_bytes; /* What its kernels read and write there, with each operand counted once for each launch. */
    double link_bytes;  /* What the call copies to and from the host. */
    int launches;       /* The kernels and the calls of libraries that it starts. */
} lt_cost;

/* One step of a plan: a request to compute one region of a node's domain. */
typedef struct lt_call {
    const lt_node *node;
    const lt_machine *machine;
    int algorithm;         /* An index into the kernel's algorithms. A packing node gets that of its reader. */
    lt_region region;      /* It is never empty, except along a summed axis of size 0. */
    const lt_view *inputs; /* Each view is valid on the box that the primitive's `needs` gives, and nowhere else. */
    lt_view output;
    void *scratch; /* Aligned to LT_ALIGNMENT, with arbitrary contents. */
    int64_t scratch_bytes;
    lt_threads *threads; /* NULL, or a pool with at most as many threads as the machine has. */

    /* NULL if the region covers the summed axes whole. Otherwise this holds the partial results between calls: the
     * primitive's `carry_bytes` for each element of `carried`, row-major. The calls for one element cover its summed
     * axes exactly once. The first call starts all those axes at 0. The last call ends them all at their size, and must
     * write the output.
     *
     * For a scan (see lt_scan) this is NULL unless another call comes before or after this one. A region either starts
     * the scan, or goes on where the previous call stopped, with the same range on the other axes. The carry has
     * `state_bytes` for each line of the region, in a layout of the kernel's own. */
    void *carry;
    lt_region carried; /* A box of the output that includes the region's. It is the same in all calls for an element. */

    /* True if the carry is one of several that the kernel's `join` will merge. It starts as all zeros. The call then
     * adds to it wherever its region lies, and writes no output. */
    bool partial;

    atomic_bool *overflowed; /* NULL, or a flag to set if a finite result is too large for float16. */
} lt_call;

/* How a backend computes one kind of primitive. */
typedef struct lt_kernel {
    /* NULL if there is one way to compute it. Otherwise the names of up to LT_MAX_ALGORITHMS ways, and then NULL. The
     * planner chooses among them for each node. The first must apply to every node. */
    const char *const *algorithms;

    /* Fills in `cost`, which comes zeroed, for a region of this extent. The scratch must be enough for any region that
     * is no larger, wherever it lies. Returns false if the algorithm does not apply to the node. The planner calls this
     * very often. */
    bool (*cost)(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm, lt_cost *cost);

    /* Optional, for a kernel with one algorithm whose scratch depends on where the region lies. The plan's sizes then
     * come from this function, and `cost` only guides the search. */
    void (*region_cost)(const lt_node *node, const lt_region *region, lt_cost *cost);

    /* Optional, for a device's kernel whose launches and traffic depend on the views. It gives the cost of one call
     * exactly, into a zeroed `cost`. It must not touch the device, and the call's addresses are only aligned as real
     * ones. */
    void (*count)(const lt_call *call, lt_cost *cost);

    /* Computes any region, and writes nothing outside it. It gets every type and attribute that the primitive's
     * header allows. It fails on bad data, such as an index out of range, and for a case that it does not implement.
     * NULL in a backend whose plans are written out for another program to run. */
    lt_status (*run)(const lt_call *call, lt_error *error);

    /* Optional, for a sum. It merges `count` partial carries, which follow each other at `call->carry`, and writes the
     * whole output. Without it, teams cannot divide the sum among them. */
    void (*join)(const lt_call *call, int64_t count);

    bool calls_back; /* True if `run` runs the caller's code, so that it must stay on the calling thread. */
} lt_kernel;

/* What a backend for a kind of device is opened with. */
typedef struct lt_device_options {
    int ordinal;         /* Which of the devices of that kind. */
    const char *profile; /* NULL, or the profile to plan with in place of a device. */
    bool tf32;           /* True if products may round float32 operands to TF32. */

    /* The caller's stream and allocator, as lt_session_options describes them. Each may be NULL. */
    void *stream;
    void *(*allocate)(void *user, size_t bytes);
    void (*free)(void *user, void *address);
    void *user;
} lt_device_options;

struct lt_backend {
    const char *name;

    /* NULL if the backend computes on the host. Otherwise the budget is the device's, and the host has a second. */
    const lt_device *device;

    /* NULL, or passes of the backend's own, and then NULL. They run after all others but the ordering, and may bring in
     * primitives that only this backend has. */
    const lt_graph_pass *passes;

    /* Returns NULL for a kind that the backend cannot compute. A graph that has such a node is refused. */
    const lt_kernel *(*find_kernel)(lt_op_kind kind);

    /* Where the arena lies, and so all that the kernels' views point to. In any space but the host's, every input is
     * copied in and every output is copied out. NULL in a backend that runs nothing itself. */
    const lt_space *arena_space;

    /* Where tensors may go when the arena has no room. The planner prices every load and save as a copy from or to
     * this space. With NULL, loads and saves count as free. On the host, a session spills only to files, so it
     * takes a spill directory only if this is lt_file_space. A device spills to a block of this space. */
    const lt_space *spill_space;

    /* True if the kernels set lt_call.overflowed. Only then can the trainer scale a float16 loss by itself. */
    bool reports_overflow;

    /* Above 0 if its kernels can run in several teams of threads at once. It is the time to start and end the teams. */
    double teams_seconds;

    /* The time that every step takes on top of its kernel's. */
    double step_seconds;

    /* Optional. The time that `moved_bytes` lose by passing through a buffer that may be too large for the caches. */
    double (*traffic_seconds)(const lt_hardware *hardware, double moved_bytes, double buffer_bytes);

    /* Optional. The time that a tensor of this size loses if it is computed in several steps and not in one. */
    double (*streaming_seconds)(const lt_hardware *hardware, double bytes);

    /* Optional. The memory that the backend holds for a graph outside the arena. It counts towards the budget. */
    int64_t (*constant_bytes)(const lt_graph *graph);

    /* Optional, but a trainer needs both. `update` applies the rule in one pass over a weight, its gradient and its
     * moments, and sets `finite` to whether the weight and the moments still are. `add_squares` adds the squares of
     * `count` float32 elements to `sum`, in an order that does not depend on the number of threads. */
    lt_status (*update)(const lt_updater *updater, const lt_update_rule *rule, const lt_update *operands, bool *finite,
                        lt_error *error);
    lt_status (*add_squares)(const lt_updater *updater, const lt_storage *tensor, int64_t count, double *sum,
                             lt_error *error);

    /* Optional. Measures how many multiply-adds a second the device can do at best. Profiles are read against that. */
    double (*multiply_add_limit)(const lt_hardware *hardware, lt_threads *threads);

    /* NULL in a backend that holds nothing. */
    void (*close)(const lt_backend *backend);
};

static inline const lt_kernel *lt_kernel_of(const lt_node *node, const lt_machine *machine) {
    return machine->backend->find_kernel(node->op->kind);
}

/* Fails with LT_ERROR_DATA, and sets `lacking`, if the backend has no kernel for one of the graph's nodes. */
lt_status lt_check_kernels(const lt_backend *backend, const lt_graph *graph, const lt_node **lacking, lt_error *error);

int lt_algorithm_count(const lt_node *node, const lt_machine *machine);

/* NULL for a kernel that has only one algorithm. */
const char *lt_algorithm_name(const lt_node *node, const lt_machine *machine, int algorithm);

/* The cost of any region with this extent, and of one particular region. Both overwrite `cost`, and return false if
 * the algorithm does not apply to the node. */
bool lt_extent_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                    lt_cost *cost);
bool lt_region_cost(const lt_node *node, const lt_machine *machine, const lt_region *region, int algorithm,
                    lt_cost *cost);

/* True if kernels can use a tensor in the caller's memory where it lies. */
static inline bool lt_computes_in_place(const lt_backend *backend) {
    return !backend->arena_space || backend->arena_space == &lt_host_space;
}

/* True if kernels use the tensor of a port where it lies, without a copy. */
static inline bool lt_borrows(const lt_backend *backend, const lt_port *port) {
    return !port->handed && (lt_computes_in_place(backend) ? port->in_memory : port->on_device);
}

/* The time of a load or a save that comes in `runs` contiguous pieces. */
double lt_copy_seconds(const lt_machine *machine, lt_direction direction, double runs, double bytes);

/* These call the backend's functions of the same names, and give 0 where it has none. */
double lt_traffic_seconds(const lt_machine *machine, double moved_bytes, double buffer_bytes);
double lt_streaming_seconds(const lt_machine *machine, double bytes);

#endif

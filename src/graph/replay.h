/* Plans that are replayed: a library of whole-array operators runs their steps on a device, from a script. This is
 * what a primitive tells that library and the planner, and how the planner prices a step on either kind of machine. */
#ifndef LT_GRAPH_REPLAY_H
#define LT_GRAPH_REPLAY_H

#include "graph/graph.h"

/* A replayed plan counts its time in microseconds. That drowns the planner's terms for the host's caches and files,
 * which do not apply to a device. This is what the replayer itself takes for each step. */
#define LT_REPLAY_STEP_TIME 30.0

/* Takes a node's attributes. Each is a list, to which every call with its name appends. */
typedef struct lt_describer lt_describer;
struct lt_describer {
    void (*numbers)(lt_describer *self, const char *name, lt_dtype dtype, const void *values, int64_t count);
    void (*word)(lt_describer *self, const char *name, const char *word);
};

static inline void lt_describe_integer(lt_describer *to, const char *name, int64_t value) {
    to->numbers(to, name, LT_I64, &value, 1);
}

static inline void lt_describe_real(lt_describer *to, const char *name, float value) {
    to->numbers(to, name, LT_F32, &value, 1);
}

/* Both members are optional. */
struct lt_replay {
    void (*describe)(const lt_node *node, lt_describer *to);

    /* The most bytes of temporaries that a step holds, apart from one copy of each operand and of its result. */
    int64_t (*temporaries)(const lt_node *node, const lt_region *region);
};

/* The replayer computes with 16-bit reals as float32, so its copies of them have that size. */
static inline int64_t lt_replay_element_bytes(lt_dtype dtype) {
    return dtype == LT_F16 || dtype == LT_BF16 ? 4 : lt_dtype_bytes(dtype);
}

/* lt_op.cost, on any machine. A replayed step's scratch is room for its temporaries, and depends on where the region
 * lies: the first of these takes it to lie in the middle of the domain. */
bool lt_extent_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                    lt_cost *cost);
bool lt_region_cost(const lt_node *node, const lt_machine *machine, const lt_region *region, int algorithm,
                    lt_cost *cost);

/* What the replayer keeps on the device apart from literals: the constants from the model's file, and attributes. */
int64_t lt_replay_constant_bytes(const lt_graph *graph);

#endif

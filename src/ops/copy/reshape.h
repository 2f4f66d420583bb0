/* The index arithmetic of a reshape, which its bounds inference and its kernels share. */
#ifndef LT_OPS_COPY_RESHAPE_H
#define LT_OPS_COPY_RESHAPE_H

#include "graph/graph.h"

/* A shortest run of input axes and a run of output axes that hold the same number of elements. The groups of a reshape
 * are independent of each other. Within one, an element has the same row-major position in the input and the output. */
typedef struct lt_axis_group {
    int in_first, in_end, out_first, out_end;
} lt_axis_group;

/* Advances `g`, which starts as all zeros. Returns false after the last one. The tensors must not be empty. */
static inline bool lt_next_axis_group(const lt_node *node, lt_axis_group *g) {
    const lt_shape *in = &node->inputs[0]->shape, *out = &node->shape;
    g->in_first = g->in_end;
    g->out_first = g->out_end;
    if (g->in_end == in->rank && g->out_end == out->rank)
        return false;
    int64_t in_size = g->in_end < in->rank ? in->dims[g->in_end++] : 1;
    int64_t out_size = g->out_end < out->rank ? out->dims[g->out_end++] : 1;
    while (in_size != out_size)
        if (in_size < out_size)
            in_size *= in->dims[g->in_end++];
        else
            out_size *= out->dims[g->out_end++];
    return true;
}

/* Finds the row-major positions within `g` of the first and the last element of a region of the output. */
static inline void lt_group_ends(const lt_node *node, const lt_axis_group *g, const lt_region *region, int64_t *first,
                                 int64_t *last) {
    *first = *last = 0;
    for (int axis = g->out_first; axis < g->out_end; axis++) {
        *first = *first * node->shape.dims[axis] + region->lo[axis];
        *last = *last * node->shape.dims[axis] + region->hi[axis] - 1;
    }
}

/* Turns a position within `g` into an index of the input. Sets only the entries for the input axes of `g`. */
static inline void lt_group_input_index(const lt_node *node, const lt_axis_group *g, int64_t position, int64_t *index) {
    const int64_t *sizes = node->inputs[0]->shape.dims;
    for (int axis = g->in_end - 1; axis > g->in_first; axis--) {
        index[axis] = position % sizes[axis];
        position /= sizes[axis];
    }
    if (g->in_first < g->in_end)
        index[g->in_first] = position;
}

#endif

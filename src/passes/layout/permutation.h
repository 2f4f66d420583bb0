/* The algebra of the layout pass: describes a tensor whose elements lie in memory in another order than row-major.
 *
 * The "logical" tensor is the one that the old graph speaks of. The "physical" tensor, or "holder", is the node of the
 * new graph that has the same elements in another order.
 *
 * An element's row-major position in the logical tensor can be written as a mixed-radix number. A chain of transposes,
 * and of reshapes that split axes evenly, only permutes the digits of that number. So a permutation is described by
 * listing the digits in the order that they have in memory. For a logical tensor of 3 channels, 4 rows and 5 columns:
 *
 *   row-major        {size 60, stride 1}
 *   channels-last    {size 20, stride 1}, {size 3, stride 20}
 *
 * The list does not mention the logical shape, so a reshape leaves it unchanged. */
#ifndef LT_PASSES_LAYOUT_PERMUTATION_H
#define LT_PASSES_LAYOUT_PERMUTATION_H

#include "graph/graph.h"

typedef struct lt_digit {
    int64_t size;   /* The number of values that the digit takes. */
    int64_t stride; /* What an increase of the digit by 1 adds to the logical row-major position. */
} lt_digit;

/* The digits come outermost first. No digit has size 1, and neighbours that could be one digit are merged, so equal
 * permutations have equal lists. */
typedef struct lt_permutation {
    int count;
    lt_digit digits[LT_MAX_RANK];
} lt_permutation;

/* The physical axes in which a primitive runs. Each is a whole logical axis or a factor of one, and every logical axis
 * has at least one physical axis.
 *
 * One layout can serve all of a node's operands and its output, although their shapes differ. An axis that is whole may
 * have any size. An axis that is split into factors must have their product as its size, or else size 1. */
typedef struct lt_layout {
    int rank;
    int axis_of[LT_MAX_RANK];    /* The logical axis that each physical axis belongs to. */
    int64_t size[LT_MAX_RANK];   /* The size of the factor, or 0 for a whole axis. */
    int64_t stride[LT_MAX_RANK]; /* What one step along the physical axis adds to the index on the logical axis. */
} lt_layout;

/* The factors of one logical axis, the most significant first. */
typedef struct lt_split {
    int count;
    int64_t sizes[LT_MAX_RANK];
} lt_split;

/* Returns the row-major order. A tensor of fewer than two elements has no other. */
lt_permutation lt_permutation_identity(const lt_shape *shape);
bool lt_permutation_equal(const lt_permutation *a, const lt_permutation *b);

static inline bool lt_permutation_is_identity(const lt_permutation *permutation) {
    return permutation->count <= 1;
}

/* Returns the layout whose physical axis i is the whole logical axis `order[i]`. NULL stands for the logical order. */
lt_layout lt_layout_ordered(int rank, const int *order);

/* Finds the layout with the fewest axes in which a logical tensor of this shape has this permutation. `holder` is the
 * shape of the physical tensor. With `split`, the layout also keeps the holder's axes apart, so that the holder needs
 * no reshape. Returns false if the digits do not divide evenly among the logical axes. */
bool lt_layout_of(const lt_permutation *permutation, const lt_shape *shape, const lt_shape *holder, bool split,
                  lt_layout *layout);

/* Returns the factors in which the holder has one logical axis, as far as they divide it evenly. If there are more than
 * `most`, the least significant ones are merged. */
lt_split lt_split_of(const lt_permutation *permutation, const lt_shape *shape, const lt_shape *holder, int axis,
                     int most);

/* These insert physical axes before the one numbered `at`: one, or the first `count` factors of a logical axis. */
void lt_layout_insert(lt_layout *layout, int at, int axis, int64_t size, int64_t stride);
void lt_layout_insert_factors(lt_layout *layout, int at, int axis, const lt_split *split, int count);

/* The planner takes a tensor's first axis for the samples, and streams along the next. So if the holder has one sample,
 * and the layout starts with a factor, this puts a factor of size 1 before that. */
void lt_layout_keep_sample(lt_layout *layout, const lt_shape *holder);

/* For a primitive that turns the shape `before` into `after`. If it enlarges the outermost physical axis from size 1,
 * and that axis does not count samples, this moves it inwards: behind the factors of the next axis, or else before the
 * last. Stacking queries, keys and values, or the taps of a window, then leaves the rows outermost. */
void lt_layout_sink_grown_axes(lt_layout *layout, const lt_shape *before, const lt_shape *after,
                               const lt_shape *holder);

/* True if the factors of two logical axes alternate, as they do after a partition into windows. */
bool lt_layout_interleaves(const lt_layout *layout);

/* Returns a layout in which each logical axis is whole, and stands where its most significant factor stood. */
lt_layout lt_layout_gathered(const lt_layout *layout);

/* Returns a layout in which the logical `axis` is whole and innermost. The other physical axes keep their order. */
lt_layout lt_layout_ending_with(const lt_layout *layout, int axis);

/* Inserts physical axes of size 1, as factors of the logical axis `host`, until the physical shape of `shape` is
 * `holder`. Returns false if there is no axis to insert, or if the shapes also differ in other ways. */
bool lt_layout_pad(lt_layout *layout, const lt_shape *shape, const lt_shape *holder, int host);

/* True if a logical tensor of this shape can be put in this layout. */
bool lt_layout_serves(const lt_layout *layout, const lt_shape *shape);

/* These return the physical shape and the permutation that the layout gives to a logical shape that it serves. */
lt_shape lt_layout_shape(const lt_layout *layout, const lt_shape *shape);
lt_permutation lt_layout_permutation(const lt_layout *layout, const lt_shape *shape);

/* `node` holds a logical tensor in the permutation `from`. Returns a node of the physical shape `shape` that holds the
 * same tensor in the permutation `to`. That usually takes no new node, or one transpose. */
lt_node *lt_rearrange(lt_graph *graph, lt_node *node, const lt_permutation *from, const lt_permutation *to,
                      const lt_shape *shape);

#endif

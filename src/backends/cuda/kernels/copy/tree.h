/* The attributes of a fused copy: a tree of reshapes, transpositions, slices, concatenations and casts, whose inner
 * tensors never exist. Its leaves are the node's inputs. An element is converted at most once, to the root's type. */
#ifndef LT_BACKENDS_CUDA_KERNELS_COPY_TREE_H
#define LT_BACKENDS_CUDA_KERNELS_COPY_TREE_H

#include "backends/cuda/kernels/copy/arguments.h"
#include "graph/backend.h"

#define LT_TREE_MEMBERS LT_CUDA_MOST_STEPS
#define LT_TREE_ELEMENTS (INT64_C(1) << 30) /* No member has as many. */

typedef struct lt_tree_member {
    uint64_t fill; /* For a slice, an element of the root's type. Every border is filled. */
    int32_t dims[LT_MAX_RANK];
    int32_t start[LT_MAX_RANK], step[LT_MAX_RANK]; /* of a slice */
    uint8_t order[LT_MAX_RANK];                    /* of a transposition */
    uint8_t kind; /* An lt_op_kind. A leaf is LT_OP_SOURCE, and a cast is LT_OP_RESHAPE. */
    uint8_t rank, axis;
    uint8_t parent, first_child, child_count; /* A member's children are neighbours. */
    uint8_t input;                            /* of a leaf */
    uint8_t dtype;
} lt_tree_member;

/* The first member is the root. */
typedef struct lt_copy_tree {
    lt_tree_member members[LT_TREE_MEMBERS];
    uint8_t leaves[LT_MAX_INPUTS]; /* The member for each input. */
    int64_t count;
} lt_copy_tree;

static inline lt_shape lt_member_shape(const lt_tree_member *member) {
    lt_shape shape = {.rank = member->rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = member->dims[axis];
    return shape;
}

/* Turns a region of a child's parent into the box that this needs of the child. */
void lt_tree_descend(const lt_copy_tree *tree, const lt_tree_member *child, lt_region *region);

/* The distinct bytes that a call of a fused copy reads. Where strided leaves overlap, it is an upper bound. */
double lt_tree_read_bytes(const lt_call *call);

/* The most digits that a member's step takes of LT_CUDA_MOST_DIGITS. */
static inline int lt_member_digits(const lt_copy_tree *tree, const lt_tree_member *member) {
    if (member->kind == LT_OP_RESHAPE || member->kind == LT_OP_CONCAT)
        return member->kind == LT_OP_CONCAT ? 2 + member->child_count : 0;
    const lt_tree_member *child = member->kind == LT_OP_SLICE ? &tree->members[member->first_child] : member;
    int digits = 0;
    for (int axis = 0; axis < member->rank; axis++)
        digits += member->dims[axis] != 1 || child->dims[axis] != 1 || member->start[axis] != 0;
    return digits > 0 ? digits : 1;
}

#endif

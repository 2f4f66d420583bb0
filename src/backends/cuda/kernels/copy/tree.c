#include "backends/cuda/kernels/copy/tree.h"

#include <stdlib.h>

#include "backends/cuda/kernels/common/footprint.h"
#include "ops/copy/copy.h"

/* ---- Bounds inference ---- */

/* Each of these turns a region of a member into what that needs of a child, in place. The planner calls them very
 * often. */

static void through_reshape(const lt_tree_member *member, const lt_tree_member *child, lt_region *region) {
    lt_node input, node, *inputs[] = {&input};
    input.shape = lt_member_shape(child);
    node.shape = lt_member_shape(member);
    node.inputs = inputs;
    lt_region own = *region;
    lt_op_reshape.needs(&node, &own, 0, region);
}

static void through_transpose(const lt_tree_member *member, lt_region *region) {
    lt_region own = *region;
    for (int axis = 0; axis < member->rank; axis++) {
        region->lo[member->order[axis]] = own.lo[axis];
        region->hi[member->order[axis]] = own.hi[axis];
    }
}

static void along_axis(int axis, int64_t start, int64_t step, const lt_tree_member *child, lt_region *region) {
    int64_t first = start + region->lo[axis] * step, last = start + (region->hi[axis] - 1) * step;
    region->lo[axis] = lt_clamp(lt_min(first, last), 0, child->dims[axis]);
    region->hi[axis] = lt_clamp(lt_max(first, last) + 1, 0, child->dims[axis]);
}

void lt_tree_descend(const lt_copy_tree *tree, const lt_tree_member *child, lt_region *region) {
    const lt_tree_member *member = &tree->members[child->parent];
    if (member->kind == LT_OP_RESHAPE) {
        through_reshape(member, child, region);
    } else if (member->kind == LT_OP_TRANSPOSE) {
        through_transpose(member, region);
    } else if (member->kind == LT_OP_SLICE) {
        for (int axis = 0; axis < member->rank; axis++)
            along_axis(axis, member->start[axis], member->step[axis], child, region);
    } else {
        int64_t start = 0;
        for (const lt_tree_member *part = &tree->members[member->first_child]; part < child; part++)
            start -= part->dims[member->axis];
        along_axis(member->axis, start, 1, child, region);
    }
}

/* ---- What a call reads ---- */

typedef struct census {
    const lt_copy_tree *tree;
    /* True if no element is read twice, and all have one size, so that it does not matter from which leaf they come. */
    bool is_uniform;
    /* For each member, a leaf if each of its elements can be put down to a distinct element of that leaf. Else NULL. */
    const lt_tree_member *origins[LT_TREE_MEMBERS];
    int64_t elements[LT_MAX_INPUTS];
} census;

static int64_t elements_of(const lt_region *region) {
    return lt_cuda_uncovered(region, NULL, 0);
}

/* Leaves of a slice's region what is not filled, and one index of what is broadcast. */
static void drop_fills(const lt_tree_member *slice, const lt_tree_member *child, lt_region *region) {
    for (int axis = 0; axis < slice->rank; axis++) {
        int64_t step = slice->step[axis], size = child->dims[axis], pace = llabs(step);
        int64_t start = step < 0 ? size - 1 - slice->start[axis] : slice->start[axis];
        int64_t lo = pace ? lt_ceil_div(-start, pace) : 0;
        int64_t hi = pace ? lt_ceil_div(size - start, pace) : region->lo[axis] + (start >= 0 && start < size);
        region->lo[axis] = lt_max(region->lo[axis], lo);
        region->hi[axis] = lt_clamp(hi, region->lo[axis], lt_max(region->hi[axis], region->lo[axis]));
    }
}

static const lt_tree_member *origin_of(const census *c, const lt_tree_member *member) {
    if (member->kind == LT_OP_SOURCE)
        return member;
    lt_shape shape = lt_member_shape(member);
    lt_region read = lt_region_whole(&shape);
    if (member->kind == LT_OP_SLICE)
        drop_fills(member, &c->tree->members[member->first_child], &read);
    bool has_one = elements_of(&read) == lt_shape_elements(&shape) && (member->child_count == 1 || c->is_uniform);
    for (int i = 0; i < member->child_count; i++)
        has_one &= c->origins[member->first_child + i] != NULL;
    return has_one ? c->origins[member->first_child] : NULL;
}

static lt_region needed_by(const census *c, const lt_tree_member *child, lt_region region) {
    lt_tree_descend(c->tree, child, &region);
    return region;
}

/* Halves a region along the axis on which the halves need the least of the child. */
static void halve(const census *c, const lt_tree_member *child, const lt_region *region, lt_region *halves) {
    int64_t least = INT64_MAX;
    for (int axis = 0; axis < region->rank; axis++) {
        lt_region first = *region, second = *region;
        first.hi[axis] = second.lo[axis] = (region->lo[axis] + region->hi[axis]) / 2;
        if (lt_region_empty(&first))
            continue;
        lt_region needs[] = {needed_by(c, child, first), needed_by(c, child, second)};
        int64_t needed = elements_of(&needs[0]) + elements_of(&needs[1]);
        if (needed < least)
            least = needed, halves[0] = first, halves[1] = second;
    }
}

/* A region that is no box in a child is divided until its parts are. */
static void count_reads(census *c, const lt_tree_member *member, lt_region region) {
    const lt_tree_member *children = &c->tree->members[member->first_child];
    const lt_tree_member *origin = c->origins[member - c->tree->members];
    if (!origin && member->kind == LT_OP_SLICE) {
        drop_fills(member, children, &region);
        origin = c->origins[member->first_child];
    }
    if (origin || lt_region_empty(&region)) {
        c->elements[origin ? origin->input : 0] += elements_of(&region);
        return;
    }
    for (const lt_tree_member *child = children; child < children + member->child_count; child++) {
        lt_region need = needed_by(c, child, region), halves[2];
        if (elements_of(&need) <= elements_of(&region)) {
            count_reads(c, child, need);
            continue;
        }
        halve(c, child, &region, halves);
        count_reads(c, member, halves[0]);
        count_reads(c, member, halves[1]);
    }
}

static bool is_uniform(const lt_call *call) {
    const lt_copy_tree *tree = call->node->attrs;
    lt_node *const *inputs = call->node->inputs;
    bool uniform = true;
    for (int i = 0; i < call->node->input_count; i++)
        for (int other = 0; other < i; other++)
            uniform &= !lt_cuda_same_buffer(call, other, i) && inputs[other]->dtype == inputs[i]->dtype;
    for (const lt_tree_member *member = tree->members; member < tree->members + tree->count; member++)
        for (int axis = 0; member->kind == LT_OP_SLICE && axis < member->rank; axis++)
            uniform &= member->step[axis] != 0;
    return uniform;
}

/* Leaves that are one buffer read no more of it than the union of their needs. */
static int64_t distinct_elements(const census *c, const lt_call *call, int first) {
    lt_region needs[LT_MAX_INPUTS];
    int64_t elements = 0, needed = 0;
    for (int i = 0, count = 0; i < call->node->input_count; i++) {
        if (!lt_cuda_same_buffer(call, first, i))
            continue;
        if (i < first)
            return 0;
        call->node->op->needs(call->node, &call->region, i, &needs[count]);
        needed += lt_cuda_uncovered(&needs[count], needs, count);
        elements += c->elements[i];
        count++;
    }
    return lt_min(elements, needed);
}

double lt_tree_read_bytes(const lt_call *call) {
    census c = {call->node->attrs, is_uniform(call), .elements = {0}};
    for (int64_t number = c.tree->count - 1; number >= 0; number--)
        c.origins[number] = origin_of(&c, &c.tree->members[number]);
    count_reads(&c, c.tree->members, call->region);
    int64_t bytes = 0;
    for (int i = 0; i < call->node->input_count; i++)
        bytes += (c.is_uniform ? c.elements[i] : distinct_elements(&c, call, i)) *
                 lt_dtype_bytes(call->node->inputs[i]->dtype);
    return (double)bytes;
}

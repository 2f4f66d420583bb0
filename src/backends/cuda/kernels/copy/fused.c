/* Turns the tree of a fused copy into the steps of its kernel, and launches that. One kernel serves every tree. */
#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/copy/copy.h"
#include "backends/cuda/kernels/copy/tree.h"

_Static_assert(sizeof(lt_cuda_fused_copy_arguments) <= LT_CUDA_MOST_ARGUMENT_BYTES, "a launch takes them");

typedef struct translation {
    const lt_call *call;
    const lt_copy_tree *tree;
    lt_cuda_fused_copy_arguments *a;
    int step_count, digit_count;
} translation;

static lt_cuda_digit digit_of(int64_t size, int64_t start, int64_t step, int64_t limit, int64_t stride) {
    lt_cuda_divisor divisor = lt_cuda_divisor_of(size);
    return (lt_cuda_digit){(uint32_t)size, divisor.multiplier, divisor.shift, (int32_t)start,
                           (int32_t)step,  (int32_t)limit,     stride};
}

static void add_digit(translation *t, lt_cuda_step *step, lt_cuda_digit digit) {
    t->a->digits[t->digit_count++] = digit;
    step->digit_count++;
}

static bool changes_nothing(const lt_cuda_digit *digit) {
    return digit->start == 0 && digit->step == 1 && (int64_t)digit->size == digit->limit;
}

/* An axis takes in the digit before it, if that is unchanged and the two are neighbours in the next tensor too. */
static void add_axis(translation *t, lt_cuda_step *step, lt_cuda_digit axis) {
    if (axis.size == 1 && axis.limit == 1 && axis.start == 0)
        return;
    lt_cuda_digit *inner = step->digit_count > 0 ? &t->a->digits[t->digit_count - 1] : NULL;
    if (!inner || !changes_nothing(inner) || axis.step != 1 || axis.stride != inner->stride * inner->limit) {
        add_digit(t, step, axis);
        return;
    }
    int64_t size = inner->size;
    *inner = digit_of(axis.size * size, axis.start * size, 1, axis.limit * size, inner->stride);
}

static void translate_remap(translation *t, const lt_tree_member *member, lt_cuda_step *step) {
    lt_shape next = lt_member_shape(&t->tree->members[member->first_child]);
    lt_cuda_view dense = lt_cuda_dense(NULL, &next, 1, LT_U8);
    bool slices = member->kind == LT_OP_SLICE;
    for (int axis = member->rank - 1; axis >= 0; axis--) {
        int source = slices ? axis : member->order[axis];
        add_axis(t, step,
                 digit_of(member->dims[axis], member->start[axis], slices ? member->step[axis] : 1, next.dims[source],
                          dense.stride[source]));
    }
    step->fill = member->fill;
}

static void translate_input(translation *t, const lt_tree_member *member, lt_cuda_step *step) {
    lt_cuda_view view = lt_cuda_input(t->call, member->input);
    lt_shape shape = lt_member_shape(member), folded = lt_cuda_fold(&shape, &view, 1);
    for (int axis = folded.rank - 1; axis >= 0; axis--)
        add_digit(t, step,
                  digit_of(folded.dims[axis], axis == view.ring_axis ? view.wrap_at : folded.dims[axis], 1,
                           folded.dims[axis], view.stride[axis]));
    step->data = view.data;
    step->wrap_bytes = view.wrap_bytes;
    step->dtype = (int8_t)view.dtype;
}

static void translate_concat(translation *t, const lt_tree_member *member, lt_cuda_step *step) {
    int64_t inner = 1, start = 0;
    for (int axis = member->axis + 1; axis < member->rank; axis++)
        inner *= member->dims[axis];
    add_digit(t, step, digit_of(inner, 0, 1, inner, 1));
    add_digit(t, step, digit_of(member->dims[member->axis], 0, 1, member->dims[member->axis], inner));
    for (int i = 0; i < member->child_count; i++) {
        int64_t end = start + t->tree->members[member->first_child + i].dims[member->axis];
        add_digit(t, step, (lt_cuda_digit){.start = (int32_t)start, .limit = (int32_t)end});
        start = end;
    }
}

/* Returns the number of the member's first step. A reshape keeps positions as they are, and so has none of its own. */
static int translate(translation *t, const lt_tree_member *member) {
    const lt_tree_member *children = &t->tree->members[member->first_child];
    if (member->kind == LT_OP_RESHAPE)
        return translate(t, children);
    int number = t->step_count++;
    lt_cuda_step *step = &t->a->steps[number];
    step->first_digit = (int16_t)t->digit_count;
    if (member->kind == LT_OP_SOURCE) {
        step->kind = LT_CUDA_READ;
        translate_input(t, member, step);
    } else if (member->kind == LT_OP_CONCAT) {
        step->kind = LT_CUDA_CHOOSE;
        translate_concat(t, member, step);
        for (int i = 0; i < member->child_count; i++)
            t->a->digits[step->first_digit + 2 + i].step = translate(t, &children[i]);
    } else {
        step->kind = LT_CUDA_REMAP;
        translate_remap(t, member, step);
        step->next = (int8_t)translate(t, children);
    }
    return number;
}

/* ---- Lanes ----
 *
 * A thread's positions lie `spacing` apart, and the first one's quotient by `spacing` is a multiple of `lanes`. A step
 * keeps that so if the lanes all lie within one of its digits, and every bound on that digit lies between whole runs of
 * them. */

static bool keeps_lanes(lt_cuda_fused_copy_arguments *a, int number, int64_t spacing, int lanes);

static bool parts_keep_lanes(lt_cuda_fused_copy_arguments *a, const lt_cuda_step *step, int64_t run, int64_t spacing,
                             int lanes) {
    for (const lt_cuda_digit *part = a->digits + step->first_digit + 2;
         part < a->digits + step->first_digit + step->digit_count; part++)
        if (part->limit % run != 0 || !keeps_lanes(a, part->step, spacing, lanes))
            return false;
    return true;
}

/* Also sets the inputs' lane strides. */
static bool keeps_lanes(lt_cuda_fused_copy_arguments *a, int number, int64_t spacing, int lanes) {
    lt_cuda_step *step = &a->steps[number];
    const lt_cuda_digit *first = a->digits + step->first_digit, *digit = first;
    const lt_cuda_digit *end = first + (step->kind == LT_CUDA_CHOOSE ? 2 : step->digit_count);
    int64_t pace = spacing;
    for (; digit < end && pace % digit->size == 0; digit++)
        pace /= digit->size;
    int64_t run = pace * lanes;
    if (digit == end || digit->step != 1 || digit->size % run != 0 || digit->start % run != 0 ||
        digit->limit % run != 0)
        return false;
    step->lane_stride = pace * digit->stride;
    if (step->kind == LT_CUDA_CHOOSE)
        return parts_keep_lanes(a, step, digit == first ? 1 : run, spacing, lanes);
    return step->kind == LT_CUDA_READ || keeps_lanes(a, step->next, step->lane_stride, lanes);
}

/* `views` are the output's, and one of positions. A conversion takes a quad at most. */
static int find_lanes(const lt_node *node, const lt_shape *extent, const lt_cuda_view *views,
                      lt_cuda_fused_copy_arguments *a) {
    int lanes = (int)lt_min(lt_cuda_word_lanes(extent, &views[1], 1), LT_CUDA_WORD_BYTES / a->element_bytes);
    for (int i = 0; i < node->input_count; i++)
        lanes = node->inputs[i]->dtype == node->dtype ? lanes : (int)lt_min(lanes, LT_CUDA_QUAD);
    lanes = lt_cuda_unbroken_lanes(extent, views, 1, lanes);
    while (lanes > 1 && !keeps_lanes(a, 0, 1, lanes))
        lanes /= 2;
    return lanes;
}

static lt_status fused_run(const lt_call *call, lt_error *error) {
    const lt_node *node = call->node;
    lt_cuda_fused_copy_arguments a = {.reporter = lt_cuda_reporter_of(call),
                                      .element_bytes = lt_dtype_bytes(node->dtype)};
    translation t = {call, node->attrs, .a = &a};
    translate(&t, t.tree->members);
    lt_cuda_view views[] = {lt_cuda_output_in_region(call), lt_cuda_dense(NULL, &node->shape, 1, LT_U8)};
    lt_cuda_shift_to(&views[1], &call->region);
    lt_shape extent = lt_region_extent(&call->region), folded = lt_cuda_fold(&extent, views, LT_COUNT(views));
    a.to = views[0];
    a.first = (int32_t)(uintptr_t)views[1].data;
    for (int axis = 0; axis < folded.rank; axis++)
        a.places[axis] = (int32_t)views[1].stride[axis];
    a.box = lt_cuda_box_of(&folded, find_lanes(node, &folded, views, &a));
    return lt_cuda_launch_threads(call, &(lt_cuda_entry){"copy/fused.cu", "copy_through", NULL}, a.box.count, &a,
                                  error);
}

/* A need is a box, and so may be more than what is read. But no more elements are read than are written. */
static void fused_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    double written = lt_cuda_output_bytes(node, region), needed = 0, widest = 0;
    for (int i = 0; i < node->input_count; i++) {
        needed += lt_cuda_input_bytes(node, region, i);
        widest = (double)lt_max((int64_t)widest, lt_dtype_bytes(node->inputs[i]->dtype));
    }
    double most = written / lt_dtype_bytes(node->dtype) * widest;
    cost->launches = 1;
    cost->moved_bytes = written + (needed < most ? needed : most);
}

static double fused_excess(const lt_call *call) {
    lt_cost most = {0};
    fused_tally(call->node, &call->region, &most);
    return most.moved_bytes - lt_cuda_output_bytes(call->node, &call->region) - lt_tree_read_bytes(call);
}

LT_CUDA_SPARSE_KERNEL(lt_cuda_fused_copy, fused_tally, fused_excess, fused_run);

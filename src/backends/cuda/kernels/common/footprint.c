#include "backends/cuda/kernels/common/footprint.h"

#include <string.h>

#include "backends/cuda/device/device.h"

#define PART_SETS (1 << LT_CUDA_MOST_PARTS)

static int64_t elements_of(const lt_region *box) {
    lt_shape extent = lt_region_extent(box);
    return lt_region_empty(box) ? 0 : lt_shape_elements(&extent);
}

/* Of the part that the first other box covers, the rest of them would have left the same as they leave of the whole. */
int64_t lt_cuda_uncovered(const lt_region *box, const lt_region *others, int count) {
    if (count == 0 || lt_region_empty(box))
        return elements_of(box);
    lt_region common = *box;
    lt_region_intersect(&common, others);
    return lt_cuda_uncovered(box, others + 1, count - 1) - lt_cuda_uncovered(&common, others + 1, count - 1);
}

bool lt_cuda_same_buffer(const lt_call *call, int first, int second) {
    return call->node->inputs[first] == call->node->inputs[second] &&
           call->inputs[first].data == call->inputs[second].data;
}

double lt_cuda_repeated_bytes(const lt_call *call) {
    const lt_node *node = call->node;
    int64_t bytes = 0;
    for (int i = 1; i < node->input_count && !lt_region_empty(&call->region); i++) {
        lt_region need, earlier[LT_MAX_INPUTS];
        int count = 0;
        for (int other = 0; other < i; other++)
            if (lt_cuda_same_buffer(call, other, i))
                node->op->needs(node, &call->region, other, &earlier[count++]);
        if (count == 0)
            continue;
        node->op->needs(node, &call->region, i, &need);
        bytes +=
            (elements_of(&need) - lt_cuda_uncovered(&need, earlier, count)) * lt_dtype_bytes(node->inputs[i]->dtype);
    }
    return (double)bytes;
}

void lt_cuda_mark_run(const lt_cuda_marks *marks, int part, int64_t start, int64_t count, int64_t step) {
    for (int64_t i = 0, at = start - marks->first; i < count; i++, at += step)
        if (at >= 0 && at < marks->count)
            marks->parts[at] |= (uint8_t)(1 << part);
}

/* `elements` has, for each set of parts, how many positions on the axes so far belong to exactly those parts. */
static void take_axis(const lt_cuda_marks *marks, int64_t *elements) {
    int64_t indices[PART_SETS] = {0}, before[PART_SETS];
    for (int64_t i = 0; marks->parts && i < marks->count; i++)
        indices[marks->parts[i]]++;
    indices[PART_SETS - 1] += marks->parts ? 0 : marks->count;
    memcpy(before, elements, sizeof before);
    memset(elements, 0, sizeof before);
    for (int set = 1; set < PART_SETS; set++)
        for (int own = 1; own < PART_SETS && before[set] > 0; own++)
            elements[set & own] += before[set] * indices[own];
}

int64_t lt_cuda_footprint(const lt_call *call, const lt_region *bounds, unsigned axes, lt_cuda_marker *mark,
                          const void *context) {
    int64_t elements[PART_SETS] = {[PART_SETS - 1] = !lt_region_empty(bounds)}, total = 0;
    for (int axis = 0; axis < bounds->rank && !lt_region_empty(bounds); axis++) {
        lt_zone zone = {.heap = lt_cuda_device_of(call->machine)->zone.heap};
        lt_cuda_marks marks = {NULL, bounds->lo[axis], bounds->hi[axis] - bounds->lo[axis]};
        if (axes >> axis & 1 && (marks.parts = LT_NEW(&zone, uint8_t, marks.count)))
            mark(context, axis, &marks);
        take_axis(&marks, elements);
        lt_zone_release(&zone);
    }
    for (int set = 1; set < PART_SETS; set++)
        total += elements[set];
    return total;
}

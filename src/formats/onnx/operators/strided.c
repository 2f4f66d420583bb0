#include "formats/onnx/operators/strided.h"

#include "ops/copy/arrange.h"
#include "ops/window/unfold.h"
#include "passes/lowering/progression.h"

/* Smaller data is cheap to hold, and one gather takes fewer nodes. A live stream needs the copies at any size. */
#define LEAST_DATA_BYTES (64 * LT_KIB)

/* Dilated frames take this many times the work of their copy, at most. */
#define MOST_DILATED_STRIDE 16

/* The axis of the indices that reaches farther counts the frames. */
static lt_node *framed(lt_graph *graph, lt_node *data, int axis, int64_t start, const lt_slice_axis *ranges) {
    bool taps_first = (ranges[0].size - 1) * ranges[0].step < (ranges[1].size - 1) * ranges[1].step;
    const lt_slice_axis *frames = &ranges[taps_first], *taps = &ranges[!taps_first];
    if (frames->step < 1 || taps->step < 1 || (taps->step > 1 && frames->step > MOST_DILATED_STRIDE))
        return NULL;
    lt_window window = {
        .size = frames->size, .taps = taps->size, .stride = frames->step, .dilation = taps->step, .pad_before = -start};
    return lt_move_axis(graph, lt_unfold(graph, data, axis, &window), axis + taps_first, axis);
}

lt_node *lt_gather_strided(lt_operation *op, lt_node *data, const lt_node *indices, int axis) {
    lt_shape sizes = lt_shape_squeezed(&indices->shape);
    lt_progression found;
    if ((lt_node_bytes(data) < LEAST_DATA_BYTES && !op->graph->keeps_slices) || sizes.rank < 1 || sizes.rank > 2 ||
        data->shape.rank + sizes.rank - 1 > LT_MAX_RANK || !lt_find_progression(op->lowering, indices, &found))
        return NULL;
    int64_t size = data->shape.dims[axis], from_end = found.highest < 0 ? size : 0;
    if (found.lowest + from_end < 0 || found.highest >= size)
        return NULL;
    lt_slice_axis ranges[2] = {{0}};
    for (int i = 0, count = 0; i < indices->shape.rank; i++)
        if (indices->shape.dims[i] > 1)
            ranges[count++] = (lt_slice_axis){indices->shape.dims[i], found.start + from_end, found.steps[i]};
    return sizes.rank == 1 ? lt_slice_along(op->graph, data, axis, ranges[0])
                           : framed(op->graph, data, axis, found.start + from_end, ranges);
}

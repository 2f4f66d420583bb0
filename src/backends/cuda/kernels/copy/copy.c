/* Launches the kernels of copy.cu. */
#include "backends/cuda/kernels/copy/copy.h"

#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/copy/arguments.h"
#include "ops/copy/copy.h"

#define FILE_NAME "copy/copy.cu"
#define SQUARE_BITS (LT_CUDA_TILE_BITS / 2)

enum { TO, FROM };

/* Returns the axis along which the source is dense, if the destination is dense along the last instead. Otherwise -1.
 */
static int transposed_axis(const lt_shape *extent, const lt_cuda_view *views) {
    int last = extent->rank - 1, bytes = lt_dtype_bytes(views[FROM].dtype);
    if (views[TO].stride[last] != lt_dtype_bytes(views[TO].dtype) || views[FROM].stride[last] == bytes)
        return -1;
    int axis = last - 1;
    while (axis >= 0 && views[FROM].stride[axis] != bytes)
        axis--;
    return axis;
}

/* A tile is square, unless one side is short, as the channels of a picture are. */
static int column_bits_for(int64_t rows, int64_t columns) {
    int row_bits = lt_cuda_bits_for(rows, SQUARE_BITS), column_bits = lt_cuda_bits_for(columns, SQUARE_BITS);
    return column_bits < SQUARE_BITS ? column_bits : LT_CUDA_TILE_BITS - row_bits;
}

static lt_status transpose_tiles(const lt_call *call, const lt_shape *extent, const lt_cuda_view *views, int across,
                                 lt_error *error) {
    int last = extent->rank - 1, order[LT_MAX_RANK];
    lt_shape tiles = {.rank = extent->rank};
    for (int axis = 0; axis <= last; axis++) {
        order[axis] = axis == last - 1 ? across : axis >= across && axis < last ? axis + 1 : axis;
        tiles.dims[axis] = extent->dims[order[axis]];
    }
    lt_cuda_copy_arguments a = {.reporter = lt_cuda_reporter_of(call),
                                .to = lt_cuda_permuted(&views[TO], extent->rank, order),
                                .from = lt_cuda_permuted(&views[FROM], extent->rank, order),
                                .word_bytes = lt_dtype_bytes(views[TO].dtype),
                                .column_bits = column_bits_for(extent->dims[across], extent->dims[last]),
                                .rows = extent->dims[across],
                                .columns = extent->dims[last]};
    tiles.dims[last - 1] = lt_ceil_div(a.rows, 1 << (LT_CUDA_TILE_BITS - a.column_bits));
    tiles.dims[last] = lt_ceil_div(a.columns, 1 << a.column_bits);
    a.box = lt_cuda_box_of(&tiles, 1);
    return lt_cuda_launch(lt_cuda_device_of(call->machine), &(lt_cuda_entry){FILE_NAME, "transpose", NULL}, a.box.count,
                          &a, error);
}

lt_status lt_cuda_copy(const lt_call *call, const lt_shape *extent, const lt_cuda_view *to, const lt_cuda_view *from,
                       lt_error *error) {
    lt_cuda_view views[] = {[TO] = *to, [FROM] = *from};
    lt_shape folded = lt_cuda_fold(extent, views, LT_COUNT(views));
    int across = lt_shape_elements(extent) > 0 ? transposed_axis(&folded, views) : -1;
    if (across >= 0)
        return transpose_tiles(call, &folded, views, across, error);
    bool converts = to->dtype != from->dtype;
    int lanes = converts ? lt_cuda_unbroken_lanes(&folded, views, LT_COUNT(views), LT_CUDA_QUAD)
                         : lt_cuda_word_lanes(&folded, views, LT_COUNT(views));
    lt_cuda_copy_arguments a = {lt_cuda_box_of(&folded, lanes), lt_cuda_reporter_of(call), views[TO], views[FROM],
                                .word_bytes = lanes * lt_dtype_bytes(to->dtype)};
    return lt_cuda_launch_threads(call, &(lt_cuda_entry){FILE_NAME, converts ? "convert" : "copy_words", NULL},
                                  a.box.count, &a, error);
}

lt_status lt_cuda_copy_region(const lt_call *call, const lt_region *region, const lt_view *to, lt_dtype to_type,
                              const lt_view *from, lt_dtype from_type, lt_error *error) {
    lt_cuda_view destination = lt_cuda_view_of(to, to_type), source = lt_cuda_view_of(from, from_type);
    lt_cuda_shift_to(&destination, region);
    lt_cuda_shift_to(&source, region);
    lt_shape extent = lt_region_extent(region);
    return lt_cuda_copy(call, &extent, &destination, &source, error);
}

static lt_status transpose_run(const lt_call *call, lt_error *error) {
    lt_cuda_view to = lt_cuda_output_in_region(call), input = lt_cuda_input(call, 0);
    lt_cuda_view from = lt_cuda_permuted(&input, call->region.rank, lt_transpose_order(call->node));
    lt_cuda_shift_to(&from, &call->region);
    lt_shape extent = lt_region_extent(&call->region);
    return lt_cuda_copy(call, &extent, &to, &from, error);
}

/* A region may need more than it reads, since a need is a box. */
static void reshape_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    cost->launches = 1;
    cost->moved_bytes = 2 * lt_cuda_output_bytes(node, region);
}

/* The region and the whole input are folded separately, and meet at an element's place in row-major order. */
static lt_status reshape_run(const lt_call *call, lt_error *error) {
    const lt_node *node = call->node;
    int bytes = lt_dtype_bytes(node->dtype);
    lt_cuda_view views[] = {lt_cuda_output_in_region(call), lt_cuda_dense(NULL, &node->shape, bytes, node->dtype)};
    lt_cuda_view from = lt_cuda_input(call, 0);
    lt_cuda_shift_to(&views[1], &call->region);
    lt_shape extent = lt_region_extent(&call->region), folded = lt_cuda_fold(&extent, views, LT_COUNT(views));
    lt_shape input = lt_cuda_fold(&node->inputs[0]->shape, &from, 1);
    int lanes = (int)lt_min(lt_cuda_word_lanes(&folded, views, LT_COUNT(views)), lt_cuda_word_lanes(&input, &from, 1));
    lt_cuda_reshape_arguments a = {.box = lt_cuda_box_of(&folded, lanes),
                                   .input_box = lt_cuda_box_of(&input, lanes),
                                   .to = views[0],
                                   .from = from,
                                   .places = views[1],
                                   .first = (int64_t)(uintptr_t)views[1].data,
                                   .word_bytes = lanes * bytes,
                                   .word_bits = lt_cuda_bits_for(lanes * bytes, LT_CUDA_WORD_BYTES)};
    return lt_cuda_launch_threads(call, &(lt_cuda_entry){FILE_NAME, "reshape", NULL}, a.box.count, &a, error);
}

/* Parts that the region misses are left out, so that they cannot narrow the words. */
static lt_status concat_run(const lt_call *call, lt_error *error) {
    const lt_node *node = call->node;
    lt_shape extent = lt_region_extent(&call->region);
    lt_cuda_concat_arguments a = {.views = {lt_cuda_output_in_region(call)}, .axis = lt_concat_axis(node)};
    int parts = 0;
    for (int64_t i = 0, end = -call->region.lo[a.axis]; i < node->input_count; i++) {
        int64_t start = end;
        end += node->inputs[i]->shape.dims[a.axis];
        if (lt_max(start, 0) >= lt_min(end, extent.dims[a.axis]))
            continue;
        a.ends[parts++] = end;
        a.views[parts] = lt_cuda_input_in_region(call, (int)i);
        lt_cuda_shift(&a.views[parts], a.axis, -call->region.lo[a.axis] - start);
    }
    int lanes = lt_cuda_word_lanes(&extent, a.views, 1 + parts);
    for (int i = 0; i < parts - 1 && a.axis == extent.rank - 1; i++)
        while (a.ends[i] % lanes != 0)
            lanes /= 2;
    a.box = lt_cuda_box_of(&extent, lanes);
    a.word_bytes = lanes * lt_dtype_bytes(node->dtype);
    return lt_cuda_launch_threads(call, &(lt_cuda_entry){FILE_NAME, "concat", NULL}, a.box.count, &a, error);
}

lt_status lt_cuda_slide(lt_cuda_device *device, char *data, int64_t rows, int64_t pitch, int64_t shift, int64_t bytes,
                        lt_error *error) {
    lt_cuda_slide_arguments a = {data, rows, pitch, shift, bytes, .word_bytes = LT_CUDA_WORD_BYTES};
    while (((uintptr_t)data | (uint64_t)(pitch | shift | bytes)) % (uint64_t)a.word_bytes != 0)
        a.word_bytes /= 2;
    a.chains = lt_cuda_divisor_of(lt_min(shift, bytes) / a.word_bytes);
    return lt_cuda_launch(device, &(lt_cuda_entry){FILE_NAME, "slide", NULL}, lt_cuda_blocks_for(rows * a.chains.value),
                          &a, error);
}

LT_CUDA_KERNEL(lt_cuda_transpose, lt_cuda_one_pass, transpose_run);
LT_CUDA_KERNEL(lt_cuda_reshape, reshape_tally, reshape_run);
LT_CUDA_KERNEL(lt_cuda_concat, lt_cuda_one_pass, concat_run);

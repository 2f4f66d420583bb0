/* Launches the plain filter gradient. */
#include "ops/conv/filter_gradient.h"

#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/product/product.h"
#include "backends/cuda/kernels/product/windows.h"

#define FILE_NAME "product/filter_gradient.cu"

/* The pixels are cut into slabs where the sums are too few to fill a card. */
#define SLAB_PIXELS 1024
#define MOST_SLABS 256
#define MOST_PARTIALS LT_MIB

typedef struct slabbing {
    int64_t pixels, sums, slabs;
    int64_t room; /* The partial sums that this or any smaller region may have. */
} slabbing;

static slabbing slabbing_of(const lt_shape *extent) {
    slabbing s = {.pixels = 1, .sums = extent->dims[extent->rank - 2] * extent->dims[extent->rank - 1]};
    for (int axis = 0; axis < extent->rank - 2; axis++)
        s.pixels *= extent->dims[axis];
    int64_t wanted = lt_min(s.pixels / SLAB_PIXELS, MOST_SLABS);
    s.slabs = lt_max(lt_min(wanted, MOST_PARTIALS / lt_max(s.sums, 1)), 1);
    s.room = wanted > 1 ? lt_min(wanted * s.sums, MOST_PARTIALS) : 0;
    return s;
}

bool lt_cuda_adds_to_sums(const lt_node *node, const lt_region *region) {
    return node->input_count > LT_EARLIER_SUMS || !lt_cuda_starts_sums(node, region);
}

lt_cuda_gradient_sums lt_cuda_gradient_sums_of(const lt_call *call) {
    const lt_node *node = call->node;
    const int axes[] = {call->region.rank - 2, call->region.rank - 1};
    lt_cuda_view results = lt_cuda_output_in_region(call), earlier = results;
    if (node->input_count > LT_EARLIER_SUMS && lt_cuda_starts_sums(node, &call->region))
        earlier = lt_cuda_input_in_region(call, LT_EARLIER_SUMS);
    return (lt_cuda_gradient_sums){lt_cuda_permuted(&results, 2, axes), lt_cuda_permuted(&earlier, 2, axes),
                                   lt_cuda_adds_to_sums(node, &call->region)};
}

static void gradient_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    lt_product product;
    lt_filter_gradient_product(node, &product);
    lt_shape extent = lt_region_extent(region);
    slabbing s = slabbing_of(&extent);
    int64_t passes = (s.slabs > 1 ? 2 * s.slabs : 0) + 1 + lt_cuda_adds_to_sums(node, region);
    cost->launches = 1 + (s.slabs > 1);
    cost->multiply_adds = (double)s.pixels * (double)s.sums;
    cost->scratch_bytes = s.room * (int64_t)sizeof(float);
    cost->moved_bytes = lt_cuda_windows_bytes(node, region, &product, product.axes - 1) +
                        lt_cuda_input_bytes(node, region, 1) + (double)passes * lt_cuda_output_bytes(node, region);
}

/* Some consecutive taps of one channel, as boxes of the window. */
typedef struct tap_boxes {
    const lt_call *call;
    const lt_product *product;
    lt_region boxes[LT_CUDA_MOST_PARTS];
    int count;
} tap_boxes;

/* Each box is the longest run of whole rows, planes or single taps that starts where the last has ended. */
static void divide_taps(tap_boxes *t, int64_t first, int64_t end) {
    while (first < end) {
        lt_region *box = &t->boxes[t->count++];
        int64_t unit = 1, taken = 1;
        for (int axis = t->product->axes - 1; axis > 0; unit *= t->product->axis[axis--].taps) {
            int64_t taps = t->product->axis[axis].taps, at = first / unit % taps;
            int64_t length = taken == unit ? lt_clamp((end - first) / unit, 1, taps - at) : 1;
            box->lo[axis] = at;
            box->hi[axis] = at + length;
            taken *= length;
        }
        first += taken;
    }
}

static void mark_taps(const void *context, int axis, const lt_cuda_marks *marks) {
    const tap_boxes *t = context;
    const lt_product_axis *along = &t->product->axis[axis];
    int64_t first = t->call->region.lo[axis], count = t->call->region.hi[axis] - first;
    for (int part = 0; part < t->count; part++)
        for (int64_t tap = t->boxes[part].lo[axis]; tap < t->boxes[part].hi[axis]; tap++)
            lt_cuda_mark_run(marks, part, lt_product_source(along, first, tap), count, along->stride);
}

/* The pixels of the input that these taps of one channel read. */
static int64_t pixels_under(const lt_call *call, const lt_product *product, int64_t first, int64_t end) {
    tap_boxes t = {call, product, .count = 0};
    divide_taps(&t, first, end);
    lt_region pixels;
    call->node->op->needs(call->node, &call->region, 0, &pixels);
    pixels.rank--;
    return first < end ? lt_cuda_footprint(call, &pixels, ~1U, mark_taps, &t) : 0;
}

/* A region reads only its own channels of each group. Of its first and last, the narrow kernel reads only its taps. */
static double gradient_excess(const lt_call *call) {
    lt_product product;
    lt_filter_gradient_product(call->node, &product);
    const int64_t *lo = call->region.lo + product.axes, *hi = call->region.hi + product.axes, taps = product.taps;
    if (lt_region_empty(&call->region) || hi[1] - lo[1] == taps * product.inputs)
        return lt_cuda_repeated_bytes(call);
    int64_t first = lo[1] / taps, last = (hi[1] - 1) / taps, whole = pixels_under(call, &product, 0, taps);
    int64_t read = (last + 1 - first) * whole;
    if (lt_cuda_is_narrow(&product))
        read += pixels_under(call, &product, lo[1] % taps, lt_min(hi[1] - first * taps, taps)) - whole +
                (last > first ? pixels_under(call, &product, 0, hi[1] - last * taps) - whole : 0);
    read *= lt_cuda_groups_between(&product, lo[0], hi[0]).count * lt_dtype_bytes(call->node->inputs[0]->dtype);
    return lt_cuda_windows_bytes(call->node, &call->region, &product, product.axes - 1) - (double)read;
}

static lt_cuda_filter_gradient_arguments arguments_of(const lt_call *call, const lt_product *product) {
    const int64_t *lo = call->region.lo + product->axes, *hi = call->region.hi + product->axes;
    lt_cuda_filter_gradient_arguments a = {.windows = lt_cuda_windows_of(call, product, product->axes - 1),
                                           .gradient = lt_cuda_input(call, 1),
                                           .sums = lt_cuda_gradient_sums_of(call),
                                           .partials = call->scratch,
                                           .first_output = lo[0],
                                           .end_output = hi[0],
                                           .first_column = lo[1],
                                           .end_column = hi[1],
                                           .first_input = lo[1] / product->taps,
                                           .end_input = lt_ceil_div(hi[1], product->taps),
                                           .taps = lt_cuda_divisor_of(product->taps),
                                           .outputs = lt_cuda_divisor_of(hi[0] - lo[0]),
                                           .columns = lt_cuda_divisor_of(hi[1] - lo[1])};
    for (int axis = 0; axis < product->axes; axis++)
        lt_cuda_shift(&a.gradient, axis, call->region.lo[axis]);
    lt_cuda_group_span groups = lt_cuda_groups_between(product, lo[0], hi[0]);
    a.first_group = groups.first;
    a.groups = lt_cuda_divisor_of(groups.count);
    a.output_tiles = lt_cuda_divisor_of(groups.tiles);
    a.quads = lt_cuda_divisor_of(lt_ceil_div(a.end_input - a.first_input, LT_CUDA_QUAD));
    a.column_tiles = lt_cuda_divisor_of(lt_ceil_div(product->taps * a.quads.value, LT_CUDA_TILE / LT_CUDA_QUAD));
    return a;
}

static lt_status gradient_run(const lt_call *call, lt_error *error) {
    lt_product product;
    lt_filter_gradient_product(call->node, &product);
    lt_shape extent = lt_region_extent(&call->region);
    slabbing s = slabbing_of(&extent);
    lt_cuda_filter_gradient_arguments a = arguments_of(call, &product);
    a.slabs = s.slabs;
    a.slab_pixels = lt_ceil_div(s.pixels, s.slabs);
    bool narrow = lt_cuda_is_narrow(&product);
    int64_t blocks = narrow ? lt_cuda_blocks_for(s.slabs * s.sums)
                            : s.slabs * a.groups.value * a.output_tiles.value * a.column_tiles.value;
    lt_cuda_entry entry = {FILE_NAME, narrow ? "sum_each" : "sum_tiles", NULL};
    LT_TRY(lt_cuda_launch(lt_cuda_device_of(call->machine), &entry, blocks, &a, error));
    entry.name = "add_slabs";
    return s.slabs > 1 ? lt_cuda_launch_threads(call, &entry, s.sums, &a, error) : LT_OK;
}

LT_CUDA_SPARSE_KERNEL(lt_cuda_plain_filter_gradient, gradient_tally, gradient_excess, gradient_run);

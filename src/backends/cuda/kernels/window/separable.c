/* Runs pool, resample and spread. The host lists each axis's taps with the code that the CPU uses, and sends the lists
 * to the scratch. They grow with the sides of a region, and not with its area. */
#include <stdio.h>

#include "backends/cuda/device/link.h"
#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/window/arguments.h"
#include "backends/cuda/kernels/window/window.h"
#include "base/elements.h"
#include "base/writer.h"
#include "ops/window/spread.h"

#define SENT_BYTES (32 * LT_KIB) /* The most for one copy. */
#define BATCH_TAPS 256
#define BATCH_WEIGHTS 1024
#define ENTRY_SECONDS 20e-9 /* The host's time to list the taps of one index. */
#define COPY_SECONDS 5e-6

_Static_assert(sizeof(lt_cuda_taps) == sizeof(lt_taps), "the card reads the host's taps");

/* The result points into `room`. */
static const lt_separable *filter_of(const lt_node *node, lt_adjoint_filter *room) {
    if (node->op->kind == LT_OP_SPREAD)
        lt_spread_filter(node, room);
    else
        room->filter = node->op->kind == LT_OP_POOL ? lt_pool_filter(node) : lt_resample_filter(node);
    return &room->filter;
}

static int64_t weight_bytes(const lt_node *node) {
    return node->dtype == LT_F64 ? sizeof(double) : sizeof(float);
}

/* An index's entry is its lt_taps, and then its weights. */
static int64_t entry_bytes(const lt_node *node, const lt_separable_axis *along) {
    return lt_round_up((int64_t)sizeof(lt_taps) + along->weight_count * weight_bytes(node), sizeof(int64_t));
}

static void separable_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    lt_adjoint_filter room;
    const lt_separable *filter = filter_of(node, &room);
    lt_cuda_one_pass(node, region, cost);
    for (int axis = 0; axis < region->rank; axis++) {
        int64_t entries = filter->axes[axis].taps ? region->hi[axis] - region->lo[axis] : 0;
        cost->scratch_bytes += entries * entry_bytes(node, &filter->axes[axis]);
        cost->seconds += (double)entries * ENTRY_SECONDS;
    }
    cost->link_bytes = (double)cost->scratch_bytes;
    cost->moved_bytes += cost->link_bytes;
    cost->seconds += (double)lt_ceil_div(cost->scratch_bytes, SENT_BYTES) * COPY_SECONDS;
}

/* ---- The lists ---- */

/* Gets the taps and the weights of one index. */
typedef void entry_user(void *context, const lt_taps *taps, const void *weights);

/* Goes through the region's indices along a filtered axis. Only a filter with more weights for one index than a batch
 * has room for takes the heap. Returns false if that fails. */
static bool list_entries(const lt_call *call, const lt_separable *filter, int axis, entry_user *use, void *context) {
    double room[BATCH_WEIGHTS] = {0};
    int64_t each = filter->axes[axis].weight_count, batch = lt_clamp(BATCH_WEIGHTS / each, 1, BATCH_TAPS);
    lt_zone zone = {.heap = lt_cuda_device_of(call->machine)->zone.heap};
    lt_weights weights = {each <= BATCH_WEIGHTS ? room : LT_NEW(&zone, double, each), call->node->dtype == LT_F64};
    for (int64_t first = call->region.lo[axis]; weights.data && first < call->region.hi[axis]; first += batch) {
        lt_taps taps[BATCH_TAPS];
        int64_t count = lt_min(batch, call->region.hi[axis] - first);
        filter->find_taps(filter, call->node, axis, first, count, taps, weights);
        for (int64_t i = 0; i < count; i++)
            use(context, &taps[i], lt_weights_from(weights, i * each).data);
    }
    lt_zone_release(&zone);
    return weights.data != NULL;
}

/* ---- Counting ---- */

typedef struct survey {
    const lt_call *call;
    const lt_separable *filter;
    const lt_separable_axis *along;
    const lt_cuda_marks *marks;
    int64_t *weights; /* How many of the lists' weights belong to taps. */
} survey;

static void mark_entry(void *context, const lt_taps *taps, const void *weights) {
    const survey *s = context;
    (void)weights;
    lt_cuda_mark_run(s->marks, 0, taps->first, taps->count, s->along->dilation);
    *s->weights += lt_min(taps->count, s->along->weight_count);
}

static void mark_axis(const void *context, int axis, const lt_cuda_marks *marks) {
    survey s = *(const survey *)context;
    s.along = &s.filter->axes[axis];
    s.marks = marks;
    list_entries(s.call, s.filter, axis, mark_entry, &s);
}

/* The kernel reads the inputs under its taps, and of the lists all the taps, and the weights that it multiplies by. */
static double separable_excess(const lt_call *call) {
    const lt_node *node = call->node;
    lt_adjoint_filter room;
    int64_t weights = 0, unread = 0;
    survey s = {call, filter_of(node, &room), .weights = &weights};
    unsigned axes = 0;
    for (int axis = 0; axis < call->region.rank; axis++) {
        const lt_separable_axis *along = &s.filter->axes[axis];
        int64_t entries = along->taps ? call->region.hi[axis] - call->region.lo[axis] : 0;
        axes |= along->taps ? 1U << axis : 0;
        unread += entries * (entry_bytes(node, along) - (int64_t)sizeof(lt_taps));
    }
    lt_region need;
    node->op->needs(node, &call->region, 0, &need);
    int64_t read = lt_cuda_footprint(call, &need, axes, mark_axis, &s) * lt_dtype_bytes(node->inputs[0]->dtype);
    unread -= read > 0 && s.filter->combination == LT_TAPS_SUM ? weights * weight_bytes(node) : 0;
    return lt_cuda_input_bytes(node, &call->region, 0) + (double)(unread - read);
}

/* ---- Running ---- */

typedef struct sender {
    lt_cuda_device *device;
    char *next;
} sender;

/* The bytes pass through pinned buffers, since a driver may read pageable memory after the call has returned. */
static int send_bytes(void *user, const char *bytes, size_t count) {
    sender *s = user;
    lt_shape shape = {1, {(int64_t)count}};
    lt_region whole = lt_region_whole(&shape);
    lt_view view = lt_view_dense(s->next, &whole, 1);
    lt_transfer transfer = {&(lt_storage){.memory = (char *)bytes}, &shape, 1, &whole, &view, NULL};
    s->next += count;
    return lt_cuda_copy_in_order(s->device, LT_TO_ARENA, &transfer, NULL) != LT_OK;
}

typedef struct entry_writer {
    lt_writer *out;
    int64_t weight_bytes, entry_bytes;
} entry_writer;

static void put_entry(void *context, const lt_taps *taps, const void *weights) {
    const entry_writer *w = context;
    lt_put_bytes(w->out, taps, sizeof *taps);
    lt_put_bytes(w->out, weights, w->weight_bytes);
    lt_put_repeated(w->out, 0, (int)(w->entry_bytes - (int64_t)sizeof *taps - w->weight_bytes));
}

/* Also sets the filtered axes of `a`, and counts them. */
static lt_status send_lists(const lt_call *call, const lt_separable *filter, lt_cuda_separable_arguments *a, int *count,
                            lt_error *error) {
    sender to = {lt_cuda_device_of(call->machine), call->scratch};
    lt_writer out = lt_callback_writer(send_bytes, &to, "cannot send a filter's taps to the card",
                                       LT_STACK_BUFFER(SENT_BYTES), error);
    for (int axis = 0; axis < call->region.rank; axis++) {
        const lt_separable_axis *along = &filter->axes[axis];
        if (!along->taps) {
            lt_cuda_shift(&a->input, axis, call->region.lo[axis]);
            continue;
        }
        a->axes[(*count)++] = (lt_cuda_filtered_axis){(char *)call->scratch + out.bytes, entry_bytes(call->node, along),
                                                      along->weight_count, along->dilation, axis};
        entry_writer writer = {&out, along->weight_count * weight_bytes(call->node), entry_bytes(call->node, along)};
        if (!list_entries(call, filter, axis, put_entry, &writer))
            return lt_out_of_memory(error);
    }
    return lt_writer_flush(&out);
}

static lt_status separable_run(const lt_call *call, lt_error *error) {
    lt_adjoint_filter room;
    const lt_separable *filter = filter_of(call->node, &room);
    lt_dtype dtype = call->node->dtype;
    lt_shape extent = lt_region_extent(&call->region);
    lt_cuda_separable_arguments a = {.box =
                                         lt_cuda_box_of(&extent, filter->axes[extent.rank - 1].taps ? 1 : LT_CUDA_QUAD),
                                     .output = lt_cuda_output_in_region(call),
                                     .input = lt_cuda_input(call, 0),
                                     .reporter = lt_cuda_reporter_of(call),
                                     .element_bytes = lt_dtype_bytes(dtype),
                                     .sums = filter->combination == LT_TAPS_SUM};
    lt_store_real(dtype, filter->empty, a.empty.halves);
    int axes = 0;
    LT_TRY(send_lists(call, filter, &a, &axes, error));
    char settings[64];
    snprintf(settings, sizeof settings, "%s#define AXES %d", lt_cuda_number_settings(dtype), axes);
    return lt_cuda_launch_threads(call, &(lt_cuda_entry){"window/separable.cu", "filter", settings}, a.box.count, &a,
                                  error);
}

LT_CUDA_SPARSE_KERNEL(lt_cuda_separable, separable_tally, separable_excess, separable_run);

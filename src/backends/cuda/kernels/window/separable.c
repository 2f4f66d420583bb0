/* Runs pool, resample and spread. The host lists each axis's taps with the code that the CPU uses, and sends the lists
 * to the scratch. They grow with the sides of a region, and not with its area. */
#include <stdio.h>

#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/window/arguments.h"
#include "backends/cuda/kernels/window/window.h"
#include "base/elements.h"
#include "base/writer.h"
#include "ops/window/spread.h"

#define SENT_BYTES                                                                                                     \
    (32 * LT_KIB) /* The most for one copy. The driver sends so few bytes without waiting for the stream. */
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

typedef struct sender {
    const lt_cuda_device *device;
    lt_cu_address next;
} sender;

/* The driver has taken its own copy of pageable memory by the time that it returns. */
static int send_bytes(void *user, const char *bytes, size_t count) {
    sender *s = user;
    s->next += count;
    return s->device->driver.cuMemcpyHtoDAsync_v2(s->next - count, bytes, count, s->device->stream);
}

/* `weights` has room for those of `batch` indices. */
static void put_entries(lt_writer *out, const lt_call *call, const lt_separable *filter, int axis, int64_t batch,
                        lt_weights weights) {
    const lt_separable_axis *along = &filter->axes[axis];
    int64_t bytes = along->weight_count * weight_bytes(call->node);
    for (int64_t first = call->region.lo[axis]; first < call->region.hi[axis]; first += batch) {
        lt_taps taps[BATCH_TAPS];
        int64_t count = lt_min(batch, call->region.hi[axis] - first);
        filter->find_taps(filter, call->node, axis, first, count, taps, weights);
        for (int64_t i = 0; i < count; i++) {
            lt_put_bytes(out, &taps[i], sizeof *taps);
            lt_put_bytes(out, lt_weights_from(weights, i * along->weight_count).data, bytes);
            lt_put_repeated(out, 0, (int)(entry_bytes(call->node, along) - (int64_t)sizeof *taps - bytes));
        }
    }
}

/* Only a filter with more weights for one index than a batch has room for takes the heap. */
static lt_status put_axis(lt_writer *out, const lt_call *call, const lt_separable *filter, int axis, lt_error *error) {
    double room[BATCH_WEIGHTS] = {0};
    int64_t count = filter->axes[axis].weight_count;
    lt_zone zone = {.heap = lt_cuda_device_of(call->machine)->zone.heap};
    lt_weights weights = {count <= BATCH_WEIGHTS ? room : LT_NEW(&zone, double, count), call->node->dtype == LT_F64};
    if (!weights.data)
        return lt_out_of_memory(error);
    put_entries(out, call, filter, axis, lt_clamp(BATCH_WEIGHTS / count, 1, BATCH_TAPS), weights);
    lt_zone_release(&zone);
    return LT_OK;
}

/* Also sets the filtered axes of `a`, and counts them. */
static lt_status send_lists(const lt_call *call, const lt_separable *filter, lt_cuda_separable_arguments *a, int *count,
                            lt_error *error) {
    sender to = {lt_cuda_device_of(call->machine), lt_cu_address_of(call->scratch)};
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
        LT_TRY(put_axis(&out, call, filter, axis, error));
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

LT_CUDA_KERNEL(lt_cuda_separable, separable_tally, separable_run);

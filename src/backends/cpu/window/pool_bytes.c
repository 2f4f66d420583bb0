/* A line of outputs goes through the input's lines one after another, and keeps its running maxima in the output. The
 * work is bound by memory, so the 16-byte vectors that any compiler makes of a fixed-length loop are enough. */
#include "backends/cpu/window/pool_bytes.h"

#include <string.h>

#include "backends/cpu/parallel.h"
#include "ops/window/window.h"

#define CHUNK 16
#define CHUNK_SECONDS 0.35e-9 /* The time for one tap of one chunk. */
#define RUN_SECONDS 15e-9

/* Evenly spaced pixels of the input, each of which updates the running maximum in one pixel of the output. */
typedef struct run {
    const uint8_t *from;
    uint8_t *to;
    int64_t pixels, channels, from_stride, to_stride;
    uint8_t flip; /* XOR with this makes signed bytes compare correctly as unsigned ones. */
} run;

static const lt_window left_alone = {.taps = 1, .stride = 1, .dilation = 1};

static const lt_window *window_along(const lt_node *node, int axis) {
    const lt_window *window = &((const lt_pool_attrs *)node->attrs)->axes[axis];
    return window->taps ? window : &left_alone;
}

/* Returns the axis along which a line's pixels lie. If the pool leaves the last axis unchanged, that holds channels. */
static int line_axis(const lt_node *node) {
    int last = node->shape.rank - 1;
    return last > 0 && window_along(node, last) == &left_alone ? last - 1 : last;
}

static double work_seconds(const lt_node *node, const lt_shape *extent) {
    int x = line_axis(node);
    int64_t channels = x < extent->rank - 1 ? extent->dims[x + 1] : 1;
    double runs = (double)(window_along(node, x)->taps + 1), chunks = (double)lt_ceil_div(channels, CHUNK);
    for (int axis = 0; axis < x; axis++)
        runs *= (double)extent->dims[axis] * (double)window_along(node, axis)->taps;
    return runs *
           (RUN_SECONDS + (double)extent->dims[x] * (channels < CHUNK ? (double)channels : chunks) * CHUNK_SECONDS);
}

void lt_pool_bytes_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, lt_cost *cost) {
    cost->seconds =
        lt_call_seconds(machine, work_seconds(node, extent)) + lt_cut_rows_seconds(machine, &node->domain, extent);
}

static inline void raise_chunk(const uint8_t *restrict from, uint8_t *restrict to, uint8_t flip, int length) {
    for (int i = 0; i < length; i++) {
        uint8_t a = from[i] ^ flip, b = to[i] ^ flip;
        to[i] = (a > b ? a : b) ^ flip;
    }
}

/* A pixel's last chunk is moved back so that it ends with the pixel. It then overlaps the chunk before. */
static inline void raise_in_chunks(run r, int length) {
    for (int64_t start = 0; start < r.channels; start += length) {
        int64_t channel = lt_min(start, r.channels - length);
        for (int64_t i = 0; i < r.pixels; i++)
            raise_chunk(r.from + i * r.from_stride + channel, r.to + i * r.to_stride + channel, r.flip, length);
    }
}

/* Updates the evenly spaced outputs [lo, hi) with all their taps in one line of the input. */
static void raise_by_line(const lt_call *call, const char *line, int64_t lo, int64_t hi, run outputs) {
    const lt_view *input = &call->inputs[0];
    int x = line_axis(call->node);
    const lt_window *window = window_along(call->node, x);
    int64_t size = call->node->inputs[0]->shape.dims[x];
    for (int64_t tap = 0; tap < window->taps; tap++) {
        int64_t shift = tap * window->dilation - window->pad_before;
        int64_t end = lt_min(hi, lt_ceil_div(size - shift, window->stride));
        run r = outputs;
        for (int64_t i = lt_max(lo, lt_ceil_div(-shift, window->stride)); i < end; i += r.pixels) {
            int64_t at = i * window->stride + shift;
            r.pixels = lt_min(end - i, lt_ceil_div(lt_view_unbroken(input, x, at, size - at), window->stride));
            r.from = (const uint8_t *)line + lt_view_offset(input, x, at);
            r.from_stride = window->stride * input->stride[x];
            r.to = outputs.to + (i - lo) * r.to_stride;
            if (r.channels >= CHUNK)
                raise_in_chunks(r, CHUNK);
            else
                raise_in_chunks(r, 1);
        }
    }
}

static void clear_outputs(const run *outputs) {
    bool adjoin = outputs->to_stride == outputs->channels;
    for (int64_t i = 0; i < (adjoin ? 1 : outputs->pixels); i++)
        memset(outputs->to + i * outputs->to_stride, outputs->flip,
               (size_t)(outputs->channels * (adjoin ? outputs->pixels : 1)));
}

/* Computes a run of outputs that starts at `index`. */
static void pool_run(const lt_call *call, const int64_t *index, run outputs) {
    const lt_view *input = &call->inputs[0];
    int x = line_axis(call->node);
    lt_region taps = {.rank = x};
    int64_t first[LT_MAX_RANK], tap[LT_MAX_RANK] = {0};
    for (int axis = 0; axis < x; axis++) {
        const lt_window *window = window_along(call->node, axis);
        lt_taps inside =
            lt_window_taps(window, lt_window_start(window, index[axis]), 0, call->node->inputs[0]->shape.dims[axis]);
        first[axis] = inside.first;
        taps.hi[axis] = inside.count;
    }
    clear_outputs(&outputs);
    for (bool more = !lt_region_empty(&taps); more; more = lt_region_next(&taps, x, tap)) {
        int64_t offset = x < input->rank - 1 ? lt_view_offset(input, x + 1, index[x + 1]) : 0;
        for (int axis = 0; axis < x; axis++)
            offset += lt_view_offset(input, axis, first[axis] + tap[axis] * window_along(call->node, axis)->dilation);
        raise_by_line(call, input->data + offset, index[x], index[x] + outputs.pixels, outputs);
    }
}

static void pool_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    const lt_call *call = context;
    int x = line_axis(call->node);
    run outputs = {.channels = x < part->rank - 1 ? part->hi[x + 1] - part->lo[x + 1] : 1,
                   .to_stride = call->output.stride[x],
                   .flip = call->node->dtype == LT_I8 ? 0x80 : 0};
    int64_t index[LT_MAX_RANK];
    memcpy(index, part->lo, sizeof index);
    do {
        for (index[x] = part->lo[x]; index[x] < part->hi[x]; index[x] += outputs.pixels) {
            outputs.pixels = lt_view_unbroken(&call->output, x, index[x], part->hi[x] - index[x]);
            outputs.to = lt_view_at(&call->output, index);
            pool_run(call, index, outputs);
        }
    } while (lt_region_next(part, x, index));
}

void lt_pool_bytes_run(const lt_call *call) {
    lt_shape extent = lt_region_extent(&call->region);
    unsigned up_to_lines = (2U << line_axis(call->node)) - 1;
    lt_for_parts(call->threads, &call->region, up_to_lines, lt_part_count(call, work_seconds(call->node, &extent)),
                 pool_part, (void *)call);
}

/* An output row is a run of pixels. If the filter leaves the last axis unchanged, that axis holds a pixel's channels.
 * Otherwise a pixel is one element.
 *
 * Each row takes two passes. The first combines the input rows under the output row into a line buffer, and uses whole
 * vectors however few the channels are. The second combines the pixels of that line. Rows are cut into strips so that
 * the line stays in the L1 cache, and the taps of a strip are found once for all its rows. */
#include "backends/cpu/window/separable.h"

#include <math.h>
#include <string.h>

#include "backends/cpu/kernels/taps.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/window/separable_double.h"
#include "base/elements.h"

#define LINE_FLOATS 4096
#define STRIP_PIXELS 128 /* A strip has four times as many if its pixels have at most THIN_PIXEL channels. */
#define THIN_PIXEL 4
#define STRIP_WEIGHTS 2048

/* Pixels with many channels are processed a group of channels at a time, so that the line holds WINDOWS_PER_LINE
 * windows. A group is a multiple of FEWEST_CHANNELS. */
#define FEWEST_CHANNELS 16
#define WINDOWS_PER_LINE 8

typedef struct layout {
    int along;         /* The axis along which a row's pixels lie. */
    bool has_channels; /* True if a last axis of channels follows `along`. */
    lt_separable_axis axis;
    int64_t strip, channels; /* The most pixels and the most channels that are processed at a time. */
    int64_t line_floats, weight_count, thread_bytes;
    double seconds;
} layout;

static double seconds_of(const lt_separable *filter, const layout *plan, const lt_machine *machine,
                         const lt_shape *extent, int64_t channels) {
    double rows = 1, row_taps = 1, pixels = (double)extent->dims[plan->along], taps = (double)plan->axis.taps;
    for (int axis = 0; axis < plan->along; axis++) {
        rows *= (double)extent->dims[axis];
        row_taps *= (double)lt_max(filter->axes[axis].taps, 1);
    }
    double line = pixels * plan->axis.pace + taps, share = lt_vector_share(machine);
    double per_channel = filter->combination == LT_TAPS_COPY
                             ? 0.06 * pixels
                             : 0.35 * share * (line * (row_taps + 1) + pixels * (taps + 1));
    double per_row = 30 + 10 * row_taps + pixels * (1 + 0.3 * taps) + per_channel * (double)channels;
    return 1e-9 * (rows * per_row + pixels * (2 + (double)plan->axis.weight_count));
}

/* Every size is monotonic in the extent, so that the scratch for one extent is enough for all smaller ones. */
static layout layout_of(const lt_separable *filter, const lt_node *node, const lt_machine *machine,
                        const lt_shape *extent) {
    layout plan = {.has_channels = extent->rank > 1 && !filter->axes[extent->rank - 1].taps};
    plan.along = extent->rank - 1 - plan.has_channels;
    plan.axis = lt_separable_axis_of(filter, plan.along);
    int64_t channels = plan.has_channels ? extent->dims[plan.along + 1] : 1;
    bool thin = !plan.has_channels || node->shape.dims[plan.along + 1] <= THIN_PIXEL;
    int64_t longest = lt_min(extent->dims[plan.along], thin ? 4 * STRIP_PIXELS : STRIP_PIXELS);
    plan.strip = lt_clamp(STRIP_WEIGHTS / plan.axis.weight_count, 1, longest);
    plan.channels = channels;
    if (filter->combination != LT_TAPS_COPY) {
        int64_t size = node->inputs[0]->shape.dims[plan.along];
        int64_t window = lt_clamp((plan.axis.taps - 1) * plan.axis.dilation + 1, 1, lt_max(size, 1));
        int64_t fitting = LINE_FLOATS / (WINDOWS_PER_LINE * FEWEST_CHANNELS) / window * FEWEST_CHANNELS;
        plan.channels = lt_min(channels, lt_max(fitting, FEWEST_CHANNELS));
        double span = (double)(plan.strip + 1) * plan.axis.pace + (double)window;
        int64_t wanted = (span < LINE_FLOATS ? (int64_t)span + 1 : LINE_FLOATS) * plan.channels;
        plan.line_floats = lt_max(lt_min(wanted, LINE_FLOATS), window * plan.channels);
    }
    plan.weight_count = plan.strip * plan.axis.weight_count;
    for (int axis = 0; axis < plan.along; axis++)
        plan.weight_count += lt_separable_axis_of(filter, axis).weight_count;
    int64_t floats = plan.line_floats + LT_LINE_SLACK + plan.weight_count;
    plan.thread_bytes = lt_round_up(plan.strip * (int64_t)sizeof(lt_taps), LT_ALIGNMENT) +
                        lt_round_up(floats * (int64_t)sizeof(float), LT_ALIGNMENT);
    plan.seconds = seconds_of(filter, &plan, machine, extent, channels);
    return plan;
}

/* A filter that only copies needs no arithmetic, so it takes the ordinary path for any type. */
static bool computes_doubles(const lt_separable *filter, const lt_node *node) {
    return node->dtype == LT_F64 && filter->combination != LT_TAPS_COPY;
}

void lt_separable_cost(const lt_separable *filter, const lt_node *node, const lt_machine *machine,
                       const lt_shape *extent, lt_cost *cost) {
    if (computes_doubles(filter, node)) {
        lt_separable_double_cost(filter, machine, extent, cost);
        return;
    }
    layout plan = layout_of(filter, node, machine, extent);
    cost->seconds = lt_call_seconds(machine, plan.seconds) + lt_cut_rows_seconds(machine, &node->domain, extent);
    cost->scratch_bytes = lt_call_threads(machine, plan.seconds) * plan.thread_bytes;
}

typedef struct job {
    const lt_separable *filter;
    const lt_call *call;
    const lt_taps_kernels *kernels;
    layout plan;
    int64_t element_bytes;
} job;

typedef struct strip {
    const job *job;
    int64_t lo, hi;           /* The strip's output pixels. */
    int64_t line_lo, line_hi; /* The input pixels that they read. */
    int64_t channel, channels;
    lt_taps *taps;
    float *weights, *line;
    lt_taps row_taps[LT_MAX_RANK]; /* The taps of the current row, along each axis before the pixels' axis. */
    float *row_weights[LT_MAX_RANK];
    const char *copied_from, *copied_to; /* The source and the destination of the last row that was copied. */
} strip;

static void find_taps(const job *work, int axis, int64_t first, int64_t count, lt_taps *taps, float *weights) {
    lt_separable_taps(work->filter, work->call->node, axis, first, count, taps, (lt_weights){weights, false});
}

/* The offset of the strip's first channel within a pixel of a view. */
static int64_t channel_offset(const strip *self, const lt_view *view) {
    return self->job->plan.has_channels ? lt_view_offset(view, view->rank - 1, self->channel) : 0;
}

static void add_rows_to_line(const strip *self, const lt_row_pass *pass, bool adds) {
    const lt_view *input = &self->job->call->inputs[0];
    int along = self->job->plan.along;
    int64_t bytes = lt_dtype_bytes(pass->dtype);
    bool adjoin = input->stride[along] == self->channels * bytes;
    int64_t start = channel_offset(self, input);
    for (int64_t pixel = self->line_lo, run; pixel < self->line_hi; pixel += run) {
        run = adjoin ? lt_view_unbroken(input, along, pixel, self->line_hi - pixel) : 1;
        int64_t offset = (start + lt_view_offset(input, along, pixel)) / bytes;
        float *line = self->line + (pixel - self->line_lo) * self->channels;
        self->job->kernels->combine_rows(pass, offset, line, run * self->channels, adds);
    }
}

static void fill_line(const strip *self) {
    const lt_separable *filter = self->job->filter;
    const lt_view *input = &self->job->call->inputs[0];
    int along = self->job->plan.along;
    lt_region taps = {.rank = along};
    for (int axis = 0; axis < along; axis++)
        taps.hi[axis] = self->row_taps[axis].count;
    lt_row_pass pass = {.takes_max = filter->combination == LT_TAPS_MAX,
                        .dtype = self->job->call->node->inputs[0]->dtype};
    int64_t tap[LT_MAX_RANK] = {0};
    for (bool more = true, adds = false; more; adds = true) {
        for (pass.count = 0; more && pass.count < LT_ROWS_AT_ONCE; pass.count++) {
            const char *row = input->data;
            float weight = 1;
            for (int axis = 0; axis < along; axis++) {
                row +=
                    lt_view_offset(input, axis, self->row_taps[axis].first + tap[axis] * filter->axes[axis].dilation);
                weight *= self->row_weights[axis][filter->axes[axis].weight_count > 1 ? tap[axis] : 0];
            }
            pass.rows[pass.count] = row;
            pass.weights[pass.count] = weight;
            more = lt_region_next(&taps, along, tap);
        }
        add_rows_to_line(self, &pass, adds);
    }
}

static void combine_row(const strip *self, char *out) {
    const job *work = self->job;
    const lt_view *output = &work->call->output;
    int along = work->plan.along;
    fill_line(self);
    lt_pixel_pass pass = {
        .takes_max = work->filter->combination == LT_TAPS_MAX,
        .count = self->hi - self->lo,
        .taps = self->taps,
        .weights = self->weights,
        .weight_count = work->plan.axis.weight_count,
        .dilation = work->plan.axis.dilation,
        .empty = work->filter->empty,
        .line = self->line,
        .first = self->line_lo,
        .channels = self->channels,
        .output_type = lt_narrowing_of(work->call),
    };
    work->kernels->combine_pixels(&pass, out, output->stride[along] / work->element_bytes);
}

static void fill_pixel(const strip *self, char *to) {
    const job *work = self->job;
    if (work->filter->empty == 0 && !signbit(work->filter->empty)) {
        memset(to, 0, (size_t)(self->channels * work->element_bytes));
        return;
    }
    lt_store_real(work->call->node->dtype, work->filter->empty, to);
    for (int64_t i = 1; i < self->channels; i++)
        memcpy(to + i * work->element_bytes, to, (size_t)work->element_bytes);
}

/* `move` is a constant. A pixel of `move` to 2 * `move` bytes is copied by two fixed-size moves, which may overlap. If
 * `move` is 0, a pixel may have any size. */
static inline void copy_pixels(const strip *self, const char *row, char *out, int64_t bytes, int64_t move) {
    const lt_view *input = &self->job->call->inputs[0];
    int along = self->job->plan.along;
    int64_t out_stride = self->job->call->output.stride[along], stride = input->stride[along];
    int64_t origin = input->origin[along], depth = input->ring_axis == along ? input->ring_depth : INT64_MAX;
    for (const lt_taps *taps = self->taps, *end = taps + (self->hi - self->lo); taps < end; taps++, out += out_stride) {
        if (taps->count == 0) {
            fill_pixel(self, out);
            continue;
        }
        int64_t slot = taps->first - origin;
        const char *from = row + (slot < depth ? slot : slot - depth) * stride;
        memcpy(out, from, (size_t)(move ? move : bytes));
        if (move)
            memcpy(out + bytes - move, from + bytes - move, (size_t)move);
    }
}

static void copy_row(strip *self, char *out) {
    const lt_view *input = &self->job->call->inputs[0];
    const char *row = input->data + channel_offset(self, input);
    for (int axis = 0; axis < self->job->plan.along; axis++)
        row += lt_view_offset(input, axis, self->row_taps[axis].first);
    int64_t bytes = self->channels * self->job->element_bytes;
    bool repeats = row == self->copied_from && self->job->call->output.stride[self->job->plan.along] == bytes;
    if (repeats)
        memcpy(out, self->copied_to, (size_t)((self->hi - self->lo) * bytes));
    else if (bytes > 128 || bytes < 4)
        copy_pixels(self, row, out, bytes, 0);
    else if (bytes > 64)
        copy_pixels(self, row, out, bytes, 64);
    else if (bytes > 32)
        copy_pixels(self, row, out, bytes, 32);
    else if (bytes > 16)
        copy_pixels(self, row, out, bytes, 16);
    else if (bytes > 8)
        copy_pixels(self, row, out, bytes, 8);
    else
        copy_pixels(self, row, out, bytes, 4);
    self->copied_from = row;
    self->copied_to = out;
}

static void run_row(strip *self, const int64_t *index) {
    const job *work = self->job;
    const lt_view *output = &work->call->output;
    int along = work->plan.along;
    char *out = output->data + lt_view_offset(output, along, self->lo) + channel_offset(self, output);
    bool empty = self->line_lo >= self->line_hi;
    for (int axis = 0; axis < along; axis++) {
        find_taps(work, axis, index[axis], 1, &self->row_taps[axis], self->row_weights[axis]);
        empty |= self->row_taps[axis].count == 0;
        out += lt_view_offset(output, axis, index[axis]);
    }
    if (empty)
        for (int64_t i = 0; i < self->hi - self->lo; i++)
            fill_pixel(self, out + i * output->stride[along]);
    else if (work->filter->combination == LT_TAPS_COPY)
        copy_row(self, out);
    else
        combine_row(self, out);
}

/* Extends the strip over the `found` output pixels that start at self->lo, for as long as their inputs fit in the line
 * buffer. */
static void fit_strip(strip *self, int64_t found) {
    const layout *plan = &self->job->plan;
    int64_t room = plan->line_floats ? plan->line_floats / plan->channels : INT64_MAX;
    int64_t line_lo = LT_MAX_ELEMENTS, line_hi = 0, count = 0;
    for (; count < found; count++) {
        lt_taps taps = self->taps[count];
        if (taps.count == 0)
            continue;
        int64_t lo = lt_min(line_lo, taps.first);
        int64_t hi = lt_max(line_hi, taps.first + (taps.count - 1) * plan->axis.dilation + 1);
        if (hi - lo > room)
            break;
        line_lo = lo;
        line_hi = hi;
    }
    self->hi = self->lo + count;
    self->line_lo = line_lo;
    self->line_hi = line_hi;
}

static void run_strip(strip *self, const lt_region *part) {
    const layout *plan = &self->job->plan;
    int64_t first = plan->has_channels ? part->lo[plan->along + 1] : 0;
    int64_t end = plan->has_channels ? part->hi[plan->along + 1] : 1;
    int64_t index[LT_MAX_RANK];
    memcpy(index, part->lo, sizeof index);
    self->copied_from = NULL;
    do {
        for (self->channel = first; self->channel < end; self->channel += self->channels) {
            self->channels = lt_min(end - self->channel, plan->channels);
            run_row(self, index);
        }
    } while (lt_region_next(part, plan->along, index));
}

static strip strip_in_scratch(const job *work, int thread) {
    const layout *plan = &work->plan;
    char *scratch = (char *)work->call->scratch + thread * plan->thread_bytes;
    strip self = {.job = work, .taps = (lt_taps *)scratch};
    self.line = (float *)(scratch + lt_round_up(plan->strip * (int64_t)sizeof(lt_taps), LT_ALIGNMENT));
    self.weights = self.line + plan->line_floats + LT_LINE_SLACK;
    float *next = self.weights + plan->strip * plan->axis.weight_count;
    for (int axis = 0; axis < plan->along; axis++) {
        self.row_weights[axis] = next;
        next += lt_separable_axis_of(work->filter, axis).weight_count;
    }
    return self;
}

static void run_part(void *context, const lt_region *part, int thread) {
    const job *work = context;
    int along = work->plan.along;
    strip self = strip_in_scratch(work, thread);
    int64_t wanted = work->plan.strip;
    for (self.lo = part->lo[along]; self.lo < part->hi[along]; self.lo = self.hi) {
        int64_t found =
            lt_view_unbroken(&work->call->output, along, self.lo, lt_min(part->hi[along] - self.lo, wanted));
        find_taps(work, along, self.lo, found, self.taps, self.weights);
        fit_strip(&self, found);
        /* If the strip came out shorter, ask for less next time, so that few taps are found in vain. */
        if (self.hi - self.lo < found)
            wanted = self.hi - self.lo + 1;
        run_strip(&self, part);
    }
}

void lt_separable_run(const lt_separable *filter, const lt_call *call) {
    if (computes_doubles(filter, call->node)) {
        lt_separable_double_run(filter, call);
        return;
    }
    lt_shape extent = lt_region_extent(&call->region);
    job work = {filter, call, LT_TABLE_FOR(lt_taps_kernels, call->machine->hardware.isa),
                layout_of(filter, call->node, call->machine, &extent), lt_dtype_bytes(call->node->dtype)};
    unsigned up_to_pixels = (2U << work.plan.along) - 1;
    lt_for_parts(call->threads, &call->region, up_to_pixels, lt_part_count(call, work.plan.seconds), run_part, &work);
}

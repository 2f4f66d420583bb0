/* An output row is a run of pixels. A pixel is the last axis if the filter leaves that alone, and else one element.
 * The input rows under an output row are combined into a line, which is a pass over whole vectors however few the
 * channels; then the line's pixels are combined. Rows are cut into strips so that the line stays in the nearest cache,
 * and a strip's taps are found once for all its rows. */
#include "ops/window/separable.h"

#include <math.h>
#include <string.h>

#include "backends/cpu/parallel.h"
#include "base/elements.h"
#include "ops/separable_double.h"

#define LINE_FLOATS 4096
#define STRIP_PIXELS 128 /* and four times as many where they are thin */
#define THIN_PIXEL 4
#define STRIP_WEIGHTS 2048
#define FEWEST_CHANNELS 16 /* into which pixels are cut */
#define WINDOWS_PER_LINE 8 /* that cutting pixels makes room for */

typedef struct layout {
    int along;         /* the axis of the pixels in a row */
    bool has_channels; /* the axis after it */
    lt_separable_axis axis;
    int64_t strip, channels; /* the most pixels and channels at a time */
    int64_t line_floats, weight_count, thread_bytes;
    double seconds;
} layout;

lt_separable_axis lt_separable_axis_of(const lt_separable *filter, int axis) {
    return filter->axes[axis].taps ? filter->axes[axis] : (lt_separable_axis){1, 1, 1, 1};
}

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

/* Every size grows with the extent, so that the scratch for one extent serves all smaller ones. */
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

/* Copies move elements of any type. */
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
    cost->seconds = lt_call_seconds(machine, plan.seconds) + lt_cut_rows_seconds(&node->domain, extent);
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
    int64_t lo, hi;           /* its output pixels */
    int64_t line_lo, line_hi; /* the input pixels under them */
    int64_t channel, channels;
    lt_taps *taps;
    float *weights, *line;
    lt_taps row_taps[LT_MAX_RANK]; /* of the current row, along the axes before the pixels' */
    float *row_weights[LT_MAX_RANK];
    const char *copied_from, *copied_to; /* the last row that was copied */
} strip;

void lt_separable_taps(const lt_separable *filter, const lt_node *node, int axis, int64_t first, int64_t count,
                       lt_taps *taps, lt_weights weights) {
    if (filter->axes[axis].taps) {
        filter->find_taps(filter, node, axis, first, count, taps, weights);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        taps[i] = (lt_taps){first + i, 1};
        lt_set_weight(weights, i, 1);
    }
}

static void find_taps(const job *work, int axis, int64_t first, int64_t count, lt_taps *taps, float *weights) {
    lt_separable_taps(work->filter, work->call->node, axis, first, count, taps, (lt_weights){weights, false});
}

/* Where the strip's channels start in a view's row. */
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

/* A pixel of `move` to twice as many bytes is copied by two moves, which may overlap. Without `move`, it has any size.
 */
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

/* Takes as many of the `found` pixels from self->lo as fit over one line. */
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
        if (self.hi - self.lo < found) /* so that few taps are found in vain */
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

bool lt_separable_can_reorder(const lt_separable *filter, const lt_node *node, int rank, const int *axis_of) {
    int factors[LT_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        factors[axis_of[axis]]++;
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (filter->axes[axis].taps && factors[axis] != 1)
            return false;
    return rank > 0;
}

/* ---- Replaying ---- */

#define MOST_TAPS 4096 /* of one output along one axis */

/* The weights of an output's taps are spread over all the inputs that they span, with zeros between. */
static int64_t table_width(const lt_separable_axis *axis) {
    return axis->taps ? (axis->taps - 1) * axis->dilation + 1 : 0;
}

static void describe_axis(const lt_separable *filter, const lt_node *node, int axis, lt_describer *to) {
    const lt_separable_axis *along = &filter->axes[axis];
    bool doubles = node->dtype == LT_F64;
    for (int64_t output = 0; output < node->shape.dims[axis]; output++) {
        lt_taps taps;
        double room[MOST_TAPS];
        lt_weights weights = {room, doubles};
        lt_set_weight(weights, 0, 1);
        filter->find_taps(filter, node, axis, output, 1, &taps, weights);
        for (int64_t place = table_width(along) - 1; place >= 0; place--) {
            int64_t tap = place / along->dilation;
            bool is_tap = place % along->dilation == 0 && tap < taps.count;
            lt_set_weight(weights, place, is_tap ? lt_weight_at(weights, tap) : 0);
        }
        lt_describe_integer(to, "firsts", taps.first);
        to->numbers(to, "weights", doubles ? LT_F64 : LT_F32, room, table_width(along));
    }
}

/* A filter that is too wide gets no tables, and the replayer refuses it. */
void lt_describe_taps(const lt_separable *filter, const lt_node *node, lt_describer *to) {
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (table_width(&filter->axes[axis]) > MOST_TAPS)
            return;
    lt_describe_integer(to, "weighs", filter->combination == LT_TAPS_SUM);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        lt_describe_integer(to, "taps", table_width(&filter->axes[axis]));
        if (filter->axes[axis].taps)
            describe_axis(filter, node, axis, to);
    }
}

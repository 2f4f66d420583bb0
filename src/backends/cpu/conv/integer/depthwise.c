#include "backends/cpu/conv/integer/depthwise.h"

#include <string.h>

#include "backends/cpu/conv/integer/operands.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/product/cost.h"
#include "backends/cpu/product/operands.h"
#include "backends/cpu/product/tiling.h"
#include "ops/conv/integer_product.h"
#include "ops/copy/arrange.h"

#define WINDOW_BYTES (24 * LT_KIB) /* The window and the widened weights fit the first-level cache, if they can. */
#define MOST_CHANNELS 64
#define MOST_WIDTH (16 * LT_DEPTHWISE_ROWS)
#define ITEMS_PER_THREAD 4

#define ITEM_SECONDS 0.1e-6
#define LINE_SECONDS 60e-9

/* The window's size does not depend on the region. */
typedef struct window {
    int64_t channels, pixel_bytes;
    int64_t stride; /* The pixels of a row from one output to the next. */
    int64_t width;  /* The most outputs along a line. */
    int64_t row_bytes, weight_bytes;
} window;

/* The scratch of one thread is these tables, followed by the widened weights and the window's rows. */
typedef struct tables {
    _Alignas(LT_ALIGNMENT) void *outputs[MOST_WIDTH];
    const void *residuals[MOST_WIDTH];
    int64_t offsets[LT_MOST_DEPTHWISE_TAPS];
} tables;

typedef struct blocking {
    window window;
    lt_shape item, items; /* The size of a work item along each axis, and their number. */
    int threads;
    double seconds; /* The time of all the work on one thread. */
} blocking;

static int64_t row_pixels(const lt_integer_plan *plan, const window *w, int64_t outputs) {
    return (lt_round_up(outputs, LT_DEPTHWISE_ROWS) - 1) * w->stride + plan->joined_taps;
}

static window window_for(const lt_integer_plan *plan) {
    const lt_product *product = &plan->product;
    window w = {.stride = plan->joined_taps > 1 ? product->axis[product->axes - 1].stride : 1};
    int64_t least = (plan->segments * row_pixels(plan, &w, LT_DEPTHWISE_ROWS) + product->taps) * (int64_t)sizeof(float);
    int64_t most = lt_clamp(WINDOW_BYTES / least / LT_PANEL * LT_PANEL, LT_PANEL, MOST_CHANNELS);
    w.channels = lt_part_size(product->groups, lt_ceil_div(product->groups, most), LT_PANEL);
    w.pixel_bytes = w.channels * (int64_t)sizeof(float);
    w.weight_bytes = product->taps * w.pixel_bytes;
    int64_t pixels = (WINDOW_BYTES - w.weight_bytes) / w.pixel_bytes / plan->segments;
    int64_t tiles = ((pixels - plan->joined_taps) / w.stride + 1) / LT_DEPTHWISE_ROWS;
    w.width = lt_clamp(tiles * LT_DEPTHWISE_ROWS, LT_DEPTHWISE_ROWS, MOST_WIDTH);
    w.row_bytes = row_pixels(plan, &w, w.width) * w.pixel_bytes;
    return w;
}

static int64_t thread_bytes(const lt_integer_plan *plan, const window *w) {
    return (int64_t)sizeof(tables) + w->weight_bytes + plan->segments * w->row_bytes;
}

/* How many of the taps across the lines read a row that the line before has not read. */
static int64_t new_rows(const lt_product_axis *y) {
    return y->dilation == 1 ? lt_min(y->stride, y->taps) : y->taps;
}

static double work_seconds(const lt_integer_plan *plan, const lt_machine *machine, const blocking *b,
                           const lt_shape *extent) {
    const lt_product *product = &plan->product;
    lt_core_speed speed = lt_core_speed_of(machine->hardware.isa);
    int x = product->axes - 1;
    const lt_product_axis *y = &product->axis[x - 1];
    double lines = (double)lt_elements_between(extent, 0, x), strips = (double)b->items.dims[x];
    double channels = (double)lt_round_up(extent->dims[x + 1], speed.lanes);
    double rows = (double)plan->segments / (double)y->taps *
                  ((double)new_rows(y) + (double)(y->taps - new_rows(y)) / (double)b->item.dims[x - 1]);
    double widened = rows * strips * (double)row_pixels(plan, &b->window, b->item.dims[x]);
    double outputs = (double)lt_round_up(extent->dims[x], LT_DEPTHWISE_ROWS);
    double products = outputs * (double)product->taps * plan->kernels->step_cost;
    return lines * channels * (products * speed.multiply_add + (3 * widened + 8 * outputs) * speed.vector) +
           lines * strips * (double)b->items.dims[x + 1] * LINE_SECONDS +
           (double)lt_shape_elements(&b->items) *
               (ITEM_SECONDS + (double)(3 * product->taps * b->window.channels) * speed.vector);
}

static void count_items(const lt_shape *extent, blocking *b) {
    for (int axis = 0; axis < extent->rank; axis++)
        b->items.dims[axis] = lt_ceil_div(extent->dims[axis], b->item.dims[axis]);
}

/* Every band of lines fills its window anew, so the lines are cut only for threads. */
static blocking choose_blocking(const lt_integer_plan *plan, const lt_machine *machine, const lt_shape *extent) {
    int x = plan->product.axes - 1;
    blocking b = {window_for(plan), .item.rank = extent->rank, .items.rank = extent->rank};
    int64_t lines = extent->dims[x - 1], width = extent->dims[x];
    for (int axis = 0; axis < x - 1; axis++)
        b.item.dims[axis] = 1;
    b.item.dims[x - 1] = lines;
    b.item.dims[x] = lt_min(width, lt_part_size(width, lt_ceil_div(width, b.window.width), LT_DEPTHWISE_ROWS));
    b.item.dims[x + 1] = b.window.channels;
    count_items(extent, &b);
    b.seconds = work_seconds(plan, machine, &b, extent);
    b.threads = lt_call_threads(machine, b.seconds);
    if (b.threads == 1)
        return b;
    int64_t bands = lt_ceil_div((int64_t)b.threads * ITEMS_PER_THREAD, lt_shape_elements(&b.items));
    if (lt_shares_rows(lines * width, b.threads))
        bands = lt_round_up(bands, b.threads);
    b.item.dims[x - 1] = lt_ceil_div(lines, bands);
    count_items(extent, &b);
    b.seconds = work_seconds(plan, machine, &b, extent);
    return b;
}

void lt_integer_depthwise_cost(const lt_integer_plan *plan, const lt_machine *machine, const lt_shape *extent,
                               lt_cost *cost) {
    blocking b = choose_blocking(plan, machine, extent);
    cost->seconds = lt_items_seconds(machine, b.seconds, lt_shape_elements(&b.items));
    cost->multiply_adds = (double)lt_shape_elements(extent) * (double)plan->product.taps;
    cost->scratch_bytes = machine->hardware.threads * thread_bytes(plan, &b.window);
}

/* ---- Running ---- */

typedef struct job {
    const lt_integer_plan *plan;
    const lt_call *call;
    blocking blocking;
    lt_region need, segments; /* `segments` has the first tap of each. */
    lt_integer_gemm gemm;     /* The members that all items share. */
    uint8_t flip;
    uint8_t padding[MOST_CHANNELS]; /* A pixel of the input's zero point. */
} job;

typedef struct strip {
    const job *job;
    tables *tables;
    uint8_t *rows;
    int64_t at[LT_MAX_RANK]; /* The index of the present line's first output. */
    lt_integer_gemm gemm;
} strip;

static void fill_row(const strip *s, const int64_t *tap, uint8_t *to) {
    const job *j = s->job;
    const window *w = &j->blocking.window;
    const lt_product *product = &j->plan->product;
    const lt_view *view = &j->call->inputs[0];
    int axis = product->axes - 1;
    const uint8_t *line = (const uint8_t *)lt_source_line(product, j->call, &j->need, s->at, tap);
    int64_t x = lt_product_source(&product->axis[axis], s->at[axis], tap[axis]);
    int64_t step = j->plan->joined_taps > 1 ? 1 : product->axis[axis].stride;
    lt_source_copy copy = {.to = to, .channels = s->gemm.columns, .to_stride = w->pixel_bytes, .flip = j->flip};
    for (int64_t left = row_pixels(j->plan, w, s->gemm.rows); left > 0; left -= copy.pixels) {
        bool inside = line && x >= j->need.lo[axis] && x < j->need.hi[axis];
        copy.pixels = line ? lt_uniform_run(view, &j->need, axis, x, step, left) : left;
        copy.from = inside ? line + lt_view_offset(view, axis, x) + s->gemm.output_offset : j->padding;
        copy.from_stride = inside ? step * view->stride[axis] : 0;
        j->plan->kernels->copy_sources(&copy);
        x += copy.pixels * step;
        copy.to += copy.pixels * w->pixel_bytes;
    }
}

/* Brings the window to the strip's line with this number. The rows of one column of taps take turns. */
static void advance_window(const strip *s, int64_t line) {
    const job *j = s->job;
    const window *w = &j->blocking.window;
    int x = j->plan->product.axes - 1;
    const lt_product_axis *y = &j->plan->product.axis[x - 1];
    int64_t turn = line * new_rows(y) % y->taps, kept = line > 0 ? y->taps - new_rows(y) : 0;
    int64_t *offset = s->tables->offsets, tap[LT_MAX_RANK] = {0}, segment = 0;
    do {
        int64_t shift = tap[x - 1] + turn < y->taps ? turn : turn - y->taps;
        int64_t start = (segment++ + shift * j->segments.hi[x]) * w->row_bytes;
        if (tap[x - 1] >= kept)
            fill_row(s, tap, s->rows + start);
        for (int64_t i = 0; i < j->plan->joined_taps; i++)
            *offset++ = start + i * w->pixel_bytes;
    } while (lt_region_next(&j->segments, j->segments.rank, tap));
}

static void go_down(strip *s, int64_t first, int64_t lines) {
    const lt_call *call = s->job->call;
    const lt_integer_kernels *kernels = s->job->plan->kernels;
    int residual = ((const lt_integer_attrs *)call->node->attrs)->residual;
    for (int64_t line = 0; line < lines; line++) {
        s->at[call->region.rank - 3] = first + line;
        advance_window(s, line);
        lt_point_along_row(&call->output, s->at, 1, s->gemm.rows, (float **)s->tables->outputs);
        if (residual)
            lt_point_along_row(&call->inputs[residual], s->at, 1, s->gemm.rows, (float **)s->tables->residuals);
        kernels->multiply(&s->gemm);
    }
}

static void run_item(void *context, int64_t item, int thread) {
    const job *j = context;
    const blocking *b = &j->blocking;
    const lt_region *region = &j->call->region;
    int x = j->plan->product.axes - 1;
    strip s = {j, (tables *)((char *)j->call->scratch + thread * thread_bytes(j->plan, &b->window)), .gemm = j->gemm};
    int64_t end[LT_MAX_RANK];
    for (int axis = x + 1; axis >= 0; item /= b->items.dims[axis--]) {
        s.at[axis] = region->lo[axis] + item % b->items.dims[axis] * b->item.dims[axis];
        end[axis] = lt_min(s.at[axis] + b->item.dims[axis], region->hi[axis]);
    }
    float *weights = (float *)(s.tables + 1);
    s.rows = (uint8_t *)weights + b->window.weight_bytes;
    s.gemm.rows = end[x] - s.at[x];
    s.gemm.depthwise =
        (lt_depthwise_operands){weights, s.rows, b->window.stride, b->window.pixel_bytes, s.tables->offsets};
    s.gemm.outputs = s.tables->outputs;
    s.gemm.residuals = ((const lt_integer_attrs *)j->call->node->attrs)->residual ? s.tables->residuals : NULL;
    for (int64_t column = s.at[x + 1], first = s.at[x - 1]; column < end[x + 1]; column += s.gemm.columns) {
        lt_select_integer_columns(j->plan, j->call, s.at, column, end[x + 1], &s.gemm);
        j->plan->kernels->widen_weights(&s.gemm, weights);
        go_down(&s, first, end[x - 1] - first);
    }
}

void lt_integer_depthwise_run(const lt_integer_plan *plan, const lt_call *call) {
    lt_shape extent = lt_region_extent(&call->region);
    job j = {.plan = plan,
             .call = call,
             .blocking = choose_blocking(plan, call->machine, &extent),
             .segments = lt_integer_segments(plan),
             .gemm = lt_integer_gemm_of(plan, call),
             .flip = lt_integer_flip(plan, call->node)};
    lt_product_needs(&plan->product, call->node, &call->region, 0, &j.need);
    memset(j.padding, j.gemm.source_zero ^ j.flip, sizeof j.padding);
    lt_parallel_for(j.blocking.threads > 1 ? call->threads : NULL, lt_shape_elements(&j.blocking.items), run_item, &j);
}

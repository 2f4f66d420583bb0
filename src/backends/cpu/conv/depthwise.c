/* A block of outputs reads a window of the input, which hides padding, rings and dilation from the kernels. For the
 * sliding kernels, the window holds a pointer to each pixel. For the general kernel, it is a copy of one panel's
 * inputs, with each value in the lane of the output that multiplies it. */
#include "backends/cpu/conv/depthwise.h"

#include <math.h>
#include <string.h>

#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/product/cost.h"
#include "backends/cpu/product/operands.h"
#include "backends/cpu/product/tiling.h"

#define WINDOW_ROWS 360 /* A row is LT_PANEL floats. A window is larger only if the filter needs that. */
#define WINDOW_POINTERS 1024
#define BLOCK_PIXELS 256
#define BLOCK_WIDTH 30
#define ITEMS_PER_THREAD 4

/* The sliding kernels take as many columns at a time as have this many weights, which stay in the first-level cache.
 * More columns mean longer runs of memory. */
#define SLIDING_WEIGHTS 4096

/* The time spent outside the kernels. */
#define PIXEL_SECONDS 1.5e-9
#define POINTER_SECONDS 0.5e-9
#define BLOCK_SECONDS 0.4e-6
#define PANEL_SECONDS 40e-9

/* A work item is a block of output pixels, in one phase of the dilation, by some panels. */
typedef struct blocking {
    lt_axis_tiling tilings[LT_MAX_RANK];
    int64_t window[LT_MAX_RANK]; /* The window's size along each axis, in input pixels. */
    int64_t window_pixels, blocks;
} blocking;

typedef struct job {
    const lt_product *product;
    const lt_call *call;
    const lt_depthwise_kernels *kernels;
    lt_region need;
    blocking blocking;
    int64_t item_columns, column_items;

    /* The offset in the window of each term, or for the sliding kernels of each line of taps. */
    const int64_t *offsets;
} job;

/* The scratch of one thread. It is followed by the window, as [pixels...][inputs][LT_PANEL], and then by the window's
 * spans. */
typedef struct tables {
    _Alignas(LT_ALIGNMENT) const float *sources[BLOCK_PIXELS + LT_TILE_ROWS];
    float *outputs[BLOCK_PIXELS];
    const float *residuals[BLOCK_PIXELS];
    int64_t line_starts[BLOCK_PIXELS]; /* The offset in the window at which each line of outputs starts. */
} tables;

typedef struct block {
    const job *job;
    int64_t first[LT_MAX_RANK]; /* The index of the block's first output. */
    lt_region pixels;           /* The block's outputs, counted from `first` in steps of the dilation. */
    tables *tables;
    float *window;
} block;

static int64_t reach(const lt_product_axis *axis, int64_t outputs) {
    return (outputs - 1) * axis->stride + axis->taps;
}

static bool is_plain(const lt_product *product) {
    return product->inputs == 1 && product->outputs == 1;
}

static bool slides(const lt_product *product) {
    const lt_product_axis *x = &product->axis[product->axes - 1];
    return is_plain(product) && lt_slides(x->taps, x->stride);
}

/* The number of pixels that a window has room for. */
static int64_t window_capacity(const lt_product *product) {
    if (slides(product))
        return lt_max(WINDOW_POINTERS, LT_SLIDING_PIXELS * product->taps);
    return lt_max(WINDOW_ROWS / lt_max(product->inputs, 1), 3 * product->taps);
}

/* Makes a block as wide as the window allows, and then as tall, leaving room for the taps of the outer axes. */
static blocking choose_blocking(const lt_product *product, const lt_shape *extent, int64_t threads) {
    blocking b = {.window_pixels = 1, .blocks = 1};
    int64_t room = window_capacity(product), taps_before = product->taps, pixels = 1;
    for (int x = product->axes - 1, i = x; i >= 0; i--) {
        const lt_product_axis *axis = &product->axis[i];
        taps_before /= axis->taps;
        int64_t outputs = 1, dilation = axis->dilation;
        if (i > 0 && i >= x - 1) {
            int64_t span = room / b.window_pixels / taps_before, phase = lt_ceil_div(extent->dims[i], dilation);
            int64_t most = i == x && x > 1 ? BLOCK_WIDTH / lt_min(axis->stride, 2) : BLOCK_PIXELS / pixels;
            int64_t unit = i == x && slides(product) ? LT_SLIDING_PIXELS : 1;
            most = lt_min(most, (span - axis->taps) / axis->stride + 1) / unit * unit;
            int64_t parts = lt_ceil_div(phase, most);
            if (i == x - 1 && lt_shares_rows(extent->dims[i] * extent->dims[x], threads))
                parts = lt_round_up(parts, threads);
            outputs = lt_part_size(phase, parts, unit);
        }
        b.tilings[i] = lt_tile_extent(extent->dims[i], outputs, dilation);
        b.window[i] = reach(axis, outputs);
        b.window_pixels *= b.window[i];
        b.blocks *= b.tilings[i].count;
        pixels *= outputs;
    }
    return b;
}

static int64_t offsets_bytes(const lt_product *product) {
    return lt_round_up(product->taps * product->inputs * (int64_t)sizeof(int64_t), LT_ALIGNMENT);
}

static int64_t window_floats(const lt_product *product) {
    return window_capacity(product) * product->inputs * LT_PANEL;
}

/* The scratch of one thread. It has room for two spans in each line of the window, since a ring may wrap there. */
static int64_t thread_bytes(const lt_product *product) {
    if (slides(product))
        return (int64_t)sizeof(tables) + lt_round_up(window_capacity(product) * (int64_t)sizeof(float *), LT_ALIGNMENT);
    int64_t spans = 2 * window_capacity(product) / product->axis[product->axes - 1].taps;
    return (int64_t)sizeof(tables) + window_floats(product) * (int64_t)sizeof(float) +
           lt_round_up(spans * (int64_t)sizeof(lt_pixel_span), LT_ALIGNMENT);
}

/* The number of pixels that the sliding kernels compute for a line of this width. */
static int64_t tiled_width(int64_t width, int64_t dilation) {
    return lt_min(dilation, width) * lt_round_up(lt_ceil_div(width, dilation), LT_SLIDING_PIXELS);
}

/* The time of the whole call on one thread. */
static double work_seconds(const lt_product *product, const blocking *b, const lt_shape *extent, lt_isa isa) {
    lt_core_speed speed = lt_core_speed_of(isa);
    int64_t wanted = extent->dims[product->axes];
    double pixels = (double)lt_shape_elements(extent) / (double)wanted, blocks = (double)b->blocks;
    double terms = (double)(product->taps * product->inputs), window = (double)(b->window_pixels * product->inputs);
    if (slides(product)) {
        int x = product->axes - 1;
        double tiled =
            pixels / (double)extent->dims[x] * (double)tiled_width(extent->dims[x], product->axis[x].dilation);
        double each =
            terms * speed.multiply_add + (2 * (double)product->axis[x].stride * sqrt(terms) + 12) * speed.vector;
        return (double)lt_round_up(wanted, speed.lanes) * tiled * each + pixels * PIXEL_SECONDS +
               blocks * (BLOCK_SECONDS + window * POINTER_SECONDS);
    }
    double summing =
        (double)lt_round_up(wanted, speed.lanes) * pixels * (terms * 1.2 * speed.multiply_add + 8 * speed.vector);
    double copying =
        (double)lt_round_up(wanted, LT_PANEL) * blocks * window * (is_plain(product) ? 4 : 6) * speed.vector;
    return summing + copying + pixels * PIXEL_SECONDS +
           blocks * (BLOCK_SECONDS + (double)lt_ceil_div(wanted, LT_PANEL) * PANEL_SECONDS);
}

static int64_t item_columns(const blocking *b, int64_t columns, int64_t threads) {
    int64_t parts = threads > 1 ? lt_ceil_div(threads * ITEMS_PER_THREAD, b->blocks) : 1;
    return lt_part_size(columns, lt_max(parts, lt_ceil_div(columns, LT_ZERO_FLOATS)), LT_PANEL);
}

void lt_depthwise_cost(const lt_product *product, const lt_machine *machine, const lt_shape *extent, lt_cost *cost) {
    blocking b = choose_blocking(product, extent, machine->hardware.threads);
    double seconds = work_seconds(product, &b, extent, machine->hardware.isa);
    int64_t columns = extent->dims[product->axes];
    int64_t items = b.blocks * lt_ceil_div(columns, item_columns(&b, columns, lt_call_threads(machine, seconds)));
    cost->seconds = lt_items_seconds(machine, seconds, items);
    cost->multiply_adds = (double)lt_shape_elements(extent) * (double)(product->taps * product->inputs);
    cost->scratch_bytes = offsets_bytes(product) + machine->hardware.threads * thread_bytes(product);
}

/* The offset of a pixel in the window, in floats or in pointers. `index` gives its position on the first `axes`
 * axes. */
static int64_t window_offset(const job *j, int axes, const int64_t *index) {
    int64_t pixel = 0;
    for (int i = 0; i < j->product->axes; i++)
        pixel = pixel * j->blocking.window[i] + (i < axes ? index[i] : 0);
    return slides(j->product) ? pixel : pixel * j->product->inputs * LT_PANEL;
}

static void list_offsets(const job *j, int64_t *offsets) {
    lt_region taps = {.rank = j->product->axes};
    for (int i = 0; i < taps.rank; i++)
        taps.hi[i] = i == taps.rank - 1 && slides(j->product) ? 1 : j->product->axis[i].taps;
    int64_t tap[LT_MAX_RANK] = {0};
    do {
        for (int64_t input = 0; input < j->product->inputs; input++)
            *offsets++ = window_offset(j, taps.rank, tap) + input * LT_PANEL;
    } while (lt_region_next(&taps, taps.rank, tap));
}

static block block_at(const job *j, int64_t number, int thread) {
    const lt_region *region = &j->call->region;
    char *scratch = (char *)j->call->scratch + offsets_bytes(j->product) + thread * thread_bytes(j->product);
    block b = {.job = j, .tables = (tables *)scratch, .window = (float *)(scratch + sizeof(tables))};
    /* The blocks of a volume go through its planes first, so that each finds most of its input in the cache. */
    static const int volume_order[] = {0, 2, 3, 1};
    for (int place = j->product->axes - 1; place >= 0; place--) {
        int i = j->product->axes == LT_COUNT(volume_order) ? volume_order[place] : place;
        const lt_axis_tiling *tiling = &j->blocking.tilings[i];
        int64_t left = 0;
        b.first[i] = region->lo[i] + lt_tile_start(tiling, number % tiling->count, &left);
        b.pixels.hi[i] = lt_min(tiling->outputs, lt_ceil_div(region->hi[i] - b.first[i], tiling->dilation));
        number /= tiling->count;
    }
    return b;
}

/* Fills the block's tables of pointers, and returns its number of pixels. */
static int64_t fill_tables(const block *b) {
    const job *j = b->job;
    const lt_product *product = j->product;
    const lt_view *output = &j->call->output, *residual = &j->call->inputs[product->epilogue->residual];
    int x = product->axes - 1;
    int64_t pixel[LT_MAX_RANK] = {0}, at[LT_MAX_RANK], corner[LT_MAX_RANK], count = 0, width = b->pixels.hi[x];
    int64_t dilation = product->axis[x].dilation, step = product->axis[x].stride * product->inputs * LT_PANEL;
    do {
        for (int i = 0; i < x; i++) {
            at[i] = b->first[i] + pixel[i] * product->axis[i].dilation;
            corner[i] = pixel[i] * product->axis[i].stride;
        }
        int64_t start = b->tables->line_starts[count / width] = window_offset(j, x, corner);
        for (int64_t i = 0; !slides(product) && i < width; i++)
            b->tables->sources[count + i] = b->window + start + i * step;
        at[x] = b->first[x];
        lt_point_along_row(output, at, dilation, width, b->tables->outputs + count);
        if (product->epilogue->residual)
            lt_point_along_row(residual, at, dilation, width, (float **)b->tables->residuals + count);
        count += width;
    } while (lt_region_next(&b->pixels, x, pixel));
    for (int64_t i = count; i < lt_tiled_rows(count); i++)
        b->tables->sources[i] = b->window;
    return count;
}

/* Zeroes the padding in one line of the window, and lists the other pixels as spans to copy. `line` is NULL if the
 * whole line is padding. */
static lt_pixel_span *list_line(const block *b, const char *line, float *to, lt_pixel_span *span) {
    const job *j = b->job;
    const lt_view *view = &j->call->inputs[0];
    int x = j->product->axes - 1;
    const lt_product_axis *axis = &j->product->axis[x];
    int64_t at = lt_product_source(axis, b->first[x], 0), floats = j->product->inputs * LT_PANEL;
    for (int64_t left = reach(axis, b->pixels.hi[x]), count; left > 0; left -= count) {
        count = line ? lt_uniform_run(view, &j->need, x, at, axis->dilation, left) : left;
        if (line && at >= j->need.lo[x] && at < j->need.hi[x])
            *span++ = (lt_pixel_span){line + lt_view_offset(view, x, at), to, count};
        else
            memset(to, 0, (size_t)(count * floats) * sizeof(float));
        to += count * floats;
        at += count * axis->dilation;
    }
    return span;
}

static lt_region window_lines(const block *b) {
    lt_region lines = {.rank = b->job->product->axes - 1};
    for (int i = 0; i < lines.rank; i++)
        lines.hi[i] = reach(&b->job->product->axis[i], b->pixels.hi[i]);
    return lines;
}

/* Zeroes the window's padding and lists its spans. That is done once for all panels. */
static lt_window_fill prepare_window(const block *b) {
    const job *j = b->job;
    const lt_product *product = j->product;
    int x = product->axes - 1;
    lt_region lines = window_lines(b);
    int64_t line[LT_MAX_RANK] = {0};
    lt_pixel_span *spans = (lt_pixel_span *)(b->window + window_floats(product)), *end = spans;
    do {
        const char *from = lt_source_line(product, j->call, &j->need, b->first, line);
        end = list_line(b, from, b->window + window_offset(j, x, line), end);
    } while (lt_region_next(&lines, x, line));
    return (lt_window_fill){.spans = spans,
                            .span_count = end - spans,
                            .step = product->axis[x].dilation * j->call->inputs[0].stride[x] /
                                    lt_dtype_bytes(product->input_type),
                            .inputs = product->inputs,
                            .dtype = product->input_type};
}

static void fill_window(const job *j, lt_window_fill fill, int64_t column, int64_t columns) {
    const lt_product *product = j->product;
    float lanes[LT_PANEL];
    fill.channel = column;
    fill.columns = columns;
    if (!is_plain(product)) {
        int outputs = (int)product->outputs, in_group = (int)(column % outputs);
        for (int lane = 0; lane < LT_PANEL; lane++) {
            int group = (in_group + (int)lt_min(lane, columns - 1)) / outputs;
            lanes[lane] = (float)(group * product->inputs);
        }
        fill.channel = column / outputs * product->inputs;
        fill.lanes = lanes;
    }
    j->kernels->fill_window(&fill);
}

/* Points `gemm` at the weights and biases of the columns from `column` to at most `end`. */
static void select_columns(const job *j, lt_gemm *gemm, int64_t column, int64_t end) {
    gemm->weights = lt_product_weights(j->product, j->call, NULL, column, end);
    gemm->output_offset = column;
    gemm->bias = lt_epilogue_bias(j->product->epilogue, j->call, column);
}

static void multiply_copies(const block *b, lt_gemm gemm, int64_t first, int64_t end) {
    const job *j = b->job;
    lt_window_fill fill = prepare_window(b);
    gemm.sources = b->tables->sources;
    gemm.length = j->product->taps * j->product->inputs;
    for (int64_t column = first; column < end; column += gemm.weights.columns) {
        select_columns(j, &gemm, column, lt_min(end, column + LT_PANEL));
        fill_window(j, fill, column, gemm.weights.columns);
        j->kernels->multiply(&gemm, j->offsets);
    }
    lt_activate_block(j->product, j->call, gemm.outputs, gemm.rows, first, end);
}

/* Fills the window with pointers to channel `column`. */
static void point_at_pixels(const block *b, int64_t column) {
    const job *j = b->job;
    const lt_view *view = &j->call->inputs[0];
    int x = j->product->axes - 1;
    const lt_product_axis *axis = &j->product->axis[x];
    lt_region lines = window_lines(b);
    int64_t line[LT_MAX_RANK] = {0}, step = axis->dilation * view->stride[x],
            start = column * lt_dtype_bytes(j->product->input_type);
    do {
        const char *from = lt_source_line(j->product, j->call, &j->need, b->first, line);
        const float **to = (const float **)b->window + window_offset(j, x, line);
        int64_t at = lt_product_source(axis, b->first[x], 0);
        for (int64_t left = j->blocking.window[x], count; left > 0; left -= count, at += count * axis->dilation) {
            count = from ? lt_uniform_run(view, &j->need, x, at, axis->dilation, left) : left;
            bool inside = from && at >= j->need.lo[x] && at < j->need.hi[x];
            const char *first = inside ? from + lt_view_offset(view, x, at) + start : (const char *)lt_zeros;
            lt_point_evenly(first, inside ? step : 0, count, to);
            to += count;
        }
    } while (lt_region_next(&lines, x, line));
}

static void slide_along_lines(const block *b, lt_gemm gemm, int64_t first, int64_t end) {
    const job *j = b->job;
    const lt_product_axis *axis = &j->product->axis[j->product->axes - 1];
    int64_t width = b->pixels.hi[j->product->axes - 1], lines = gemm.rows / width;
    point_at_pixels(b, first);
    gemm.rows = width;
    gemm.length = axis->taps;
    gemm.segments = j->product->taps / axis->taps;
    for (int64_t column = first; column < end; column += gemm.weights.columns) {
        select_columns(j, &gemm, column,
                       lt_min(end, column + lt_round_up(SLIDING_WEIGHTS / j->product->taps + 1, 4 * LT_PANEL)));
        gemm.source_offset = column - first;
        for (int64_t line = 0; line < lines; line++) {
            gemm.sources = (const float **)b->window + b->tables->line_starts[line];
            gemm.outputs = b->tables->outputs + line * width;
            gemm.addends = gemm.addends ? b->tables->residuals + line * width : NULL;
            j->kernels->slide(&gemm, j->offsets, axis->stride, j->product->input_type);
            lt_activate_block(j->product, j->call, gemm.outputs, width, column, column + gemm.weights.columns);
        }
    }
}

static void run_item(void *context, int64_t item, int thread) {
    const job *j = context;
    const lt_product *product = j->product;
    block b = block_at(j, item / j->column_items, thread);
    lt_gemm gemm = {.rows = fill_tables(&b),
                    .outputs = b.tables->outputs,
                    .addends = product->epilogue->residual ? b.tables->residuals : NULL,
                    .activation = lt_tile_activation(product),
                    .output_type = lt_narrowing_of(j->call),
                    .addend_type = product->residual_type};
    int64_t column = j->call->region.lo[product->axes] + item % j->column_items * j->item_columns;
    int64_t end = lt_min(column + j->item_columns, j->call->region.hi[product->axes]);
    (slides(product) ? slide_along_lines : multiply_copies)(&b, gemm, column, end);
}

void lt_depthwise_run(const lt_product *product, const lt_call *call) {
    lt_shape extent = lt_region_extent(&call->region);
    job j = {.product = product,
             .call = call,
             .kernels = LT_TABLE_FOR(lt_depthwise_kernels, call->machine->hardware.isa),
             .blocking = choose_blocking(product, &extent, call->machine->hardware.threads),
             .offsets = call->scratch};
    lt_product_needs(product, call->node, &call->region, 0, &j.need);
    list_offsets(&j, call->scratch);
    int threads =
        lt_call_threads(call->machine, work_seconds(product, &j.blocking, &extent, call->machine->hardware.isa));
    j.item_columns = item_columns(&j.blocking, extent.dims[product->axes], threads);
    j.column_items = lt_ceil_div(extent.dims[product->axes], j.item_columns);
    lt_parallel_for(threads > 1 ? call->threads : NULL, j.blocking.blocks * j.column_items, run_item, &j);
}

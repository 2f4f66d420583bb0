#include "ops/depthwise.h"

#include "kernels/depthwise.h"
#include "ops/rows.h"

#define WINDOW_ROWS 360 /* of LT_PANEL floats; more only if the filter needs it */
#define BLOCK_PIXELS 256
#define BLOCK_WIDTH 30
#define ITEMS_PER_THREAD 6

/* The time spent outside the kernels. */
#define PIXEL_SECONDS 1.5e-9
#define BLOCK_SECONDS 0.4e-6
#define PANEL_SECONDS 40e-9

/* A work item is a block of output pixels, in one phase of the dilation, by some panels. */
typedef struct blocking {
    lt_tiling tilings[LT_MAX_RANK];
    int64_t window[LT_MAX_RANK]; /* input pixels along each axis */
    int64_t window_pixels, blocks;
} blocking;

typedef struct job {
    const lt_product *product;
    const lt_call *call;
    const lt_depthwise_kernels *kernels;
    lt_region need;
    blocking blocking;
    int64_t item_columns, column_items;
    const int64_t *offsets; /* of each term in the window, in floats */
} job;

/* The scratch of one thread. The window, [pixels...][inputs][LT_PANEL], and its spans follow it. */
typedef struct tables {
    _Alignas(LT_ALIGNMENT) const float *sources[BLOCK_PIXELS + LT_TILE_ROWS];
    float *outputs[BLOCK_PIXELS];
    const float *residuals[BLOCK_PIXELS];
} tables;

typedef struct block {
    const job *job;
    int64_t first[LT_MAX_RANK]; /* output index */
    lt_region pixels;           /* counted from there, in steps of the dilation */
    tables *tables;
    float *window;
    lt_window_span *spans;
} block;

static int64_t reach(const lt_product_axis *axis, int64_t outputs) {
    return (outputs - 1) * axis->stride + axis->taps;
}

/* The pixels that a window has room for. */
static int64_t window_room(const lt_product *product) {
    return lt_max(WINDOW_ROWS / lt_max(product->inputs, 1), 3 * product->taps);
}

/* Takes as many outputs along x, then along y, as leave room for the taps of the axes before. */
static blocking choose_blocking(const lt_product *product, const lt_shape *extent) {
    blocking b = {.window_pixels = 1, .blocks = 1};
    int64_t room = window_room(product), taps_before = product->taps, pixels = 1;
    for (int x = product->axes - 1, i = x; i >= 0; i--) {
        const lt_product_axis *axis = &product->axis[i];
        taps_before /= axis->taps;
        int64_t outputs = 1, dilation = axis->dilation;
        if (i > 0 && i >= x - 1) {
            int64_t span = room / b.window_pixels / taps_before, phase = lt_ceil_div(extent->dims[i], dilation);
            int64_t most = i == x && x > 1 ? BLOCK_WIDTH / lt_min(axis->stride, 2) : BLOCK_PIXELS / pixels;
            most = lt_min(most, (span - axis->taps) / axis->stride + 1);
            outputs = lt_part_size(phase, lt_ceil_div(phase, most), 1);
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
    return window_room(product) * product->inputs * LT_PANEL;
}

/* A ring may cut a line of the window into two spans. */
static int64_t thread_bytes(const lt_product *product) {
    int64_t spans = 2 * window_room(product) / product->axis[product->axes - 1].taps;
    return (int64_t)sizeof(tables) + window_floats(product) * (int64_t)sizeof(float) +
           lt_round_up(spans * (int64_t)sizeof(lt_window_span), LT_ALIGNMENT);
}

static bool is_plain(const lt_product *product) {
    return product->inputs == 1 && product->outputs == 1;
}

/* On one thread. */
static double work_seconds(const lt_product *product, const blocking *b, const lt_shape *extent, lt_isa isa) {
    lt_core_speed speed = lt_core_speed_of(isa);
    int64_t wanted = extent->dims[product->axes];
    double pixels = (double)lt_shape_elements(extent) / (double)wanted, blocks = (double)b->blocks;
    double terms = (double)(product->taps * product->inputs), window = (double)(b->window_pixels * product->inputs);
    double summing =
        (double)lt_round_up(wanted, speed.lanes) * pixels * (terms * 1.2 * speed.multiply_add + 8 * speed.vector);
    double copying =
        (double)lt_round_up(wanted, LT_PANEL) * blocks * window * (is_plain(product) ? 4 : 6) * speed.vector;
    return summing + copying + pixels * PIXEL_SECONDS +
           blocks * (BLOCK_SECONDS + (double)lt_ceil_div(wanted, LT_PANEL) * PANEL_SECONDS);
}

static int64_t item_columns(const blocking *b, int64_t columns, int64_t threads) {
    int64_t parts = threads > 1 ? lt_ceil_div(threads * ITEMS_PER_THREAD, b->blocks) : 1;
    return lt_part_size(columns, parts, LT_PANEL);
}

void lt_depthwise_cost(const lt_product *product, const lt_machine *machine, const lt_shape *extent, lt_cost *cost) {
    blocking b = choose_blocking(product, extent);
    double seconds = work_seconds(product, &b, extent, machine->isa);
    int64_t columns = extent->dims[product->axes];
    int64_t items = b.blocks * lt_ceil_div(columns, item_columns(&b, columns, lt_call_threads(machine, seconds)));
    cost->seconds = lt_items_seconds(machine, seconds, items);
    cost->multiply_adds = (double)lt_shape_elements(extent) * (double)(product->taps * product->inputs);
    cost->scratch_bytes = offsets_bytes(product) + machine->threads * thread_bytes(product);
}

/* In floats, for an index that counts pixels of the window along the first `axes` axes. */
static int64_t window_offset(const job *j, int axes, const int64_t *index) {
    int64_t pixel = 0;
    for (int i = 0; i < j->product->axes; i++)
        pixel = pixel * j->blocking.window[i] + (i < axes ? index[i] : 0);
    return pixel * j->product->inputs * LT_PANEL;
}

static void list_offsets(const job *j, int64_t *offsets) {
    lt_region taps = {.rank = j->product->axes};
    for (int i = 0; i < taps.rank; i++)
        taps.hi[i] = j->product->axis[i].taps;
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
    b.spans = (lt_window_span *)(b.window + window_floats(j->product));
    for (int i = j->product->axes - 1; i >= 0; i--) {
        const lt_tiling *tiling = &j->blocking.tilings[i];
        int64_t left = 0;
        b.first[i] = region->lo[i] + lt_tile_start(tiling, number % tiling->count, &left);
        b.pixels.hi[i] = lt_min(tiling->outputs, lt_ceil_div(region->hi[i] - b.first[i], tiling->dilation));
        number /= tiling->count;
    }
    return b;
}

/* Returns the number of pixels. */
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
        const float *source = b->window + window_offset(j, x, corner);
        for (int64_t i = 0; i < width; i++)
            b->tables->sources[count + i] = source + i * step;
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

/* Clears the padding in a line of the window, and lists the rest. `line` is NULL if it is all padding. */
static lt_window_span *list_line(const block *b, const char *line, float *to, lt_window_span *span) {
    const job *j = b->job;
    const lt_view *view = &j->call->inputs[0];
    int x = j->product->axes - 1;
    const lt_product_axis *axis = &j->product->axis[x];
    int64_t at = lt_product_source(axis, b->first[x], 0), floats = j->product->inputs * LT_PANEL;
    for (int64_t left = reach(axis, b->pixels.hi[x]), count; left > 0; left -= count) {
        count = line ? lt_alike_indices(view, &j->need, x, at, axis->dilation, left) : left;
        if (line && at >= j->need.lo[x] && at < j->need.hi[x])
            *span++ = (lt_window_span){(const float *)(line + lt_view_offset(view, x, at)), to, count};
        else
            memset(to, 0, (size_t)(count * floats) * sizeof(float));
        to += count * floats;
        at += count * axis->dilation;
    }
    return span;
}

/* All panels share the padding and the spans. */
static lt_window_fill prepare_window(const block *b) {
    const job *j = b->job;
    const lt_product *product = j->product;
    int x = product->axes - 1;
    lt_region lines = {.rank = x};
    for (int i = 0; i < x; i++)
        lines.hi[i] = reach(&product->axis[i], b->pixels.hi[i]);
    int64_t line[LT_MAX_RANK] = {0};
    lt_window_span *end = b->spans;
    do {
        const char *from = lt_source_line(product, j->call, &j->need, b->first, line);
        end = list_line(b, from, b->window + window_offset(j, x, line), end);
    } while (lt_region_next(&lines, x, line));
    return (lt_window_fill){.spans = b->spans,
                            .span_count = end - b->spans,
                            .step = product->axis[x].dilation * j->call->inputs[0].stride[x] / (int64_t)sizeof(float),
                            .inputs = product->inputs};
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

static void run_item(void *context, int64_t item, int thread) {
    const job *j = context;
    const lt_product *product = j->product;
    block b = block_at(j, item / j->column_items, thread);
    lt_gemm gemm = {.rows = fill_tables(&b),
                    .sources = b.tables->sources,
                    .length = product->taps * product->inputs,
                    .outputs = b.tables->outputs,
                    .addends = product->epilogue->residual ? b.tables->residuals : NULL,
                    .activation = product->epilogue->activation};
    lt_window_fill fill = prepare_window(&b);
    int64_t column = j->call->region.lo[product->axes] + item % j->column_items * j->item_columns;
    int64_t end = lt_min(column + j->item_columns, j->call->region.hi[product->axes]);
    for (; column < end; column += gemm.weights.columns) {
        gemm.weights = lt_product_weights(product, j->call, NULL, column, lt_min(end, column + LT_PANEL));
        gemm.output_offset = column;
        gemm.bias = lt_epilogue_bias(product->epilogue, j->call, column);
        fill_window(j, fill, column, gemm.weights.columns);
        j->kernels->multiply(&gemm, j->offsets);
    }
}

void lt_depthwise_run(const lt_product *product, const lt_call *call) {
    lt_shape extent = lt_region_extent(&call->region);
    job j = {.product = product,
             .call = call,
             .kernels = LT_TABLE_FOR(lt_depthwise_kernels, call->machine->isa),
             .blocking = choose_blocking(product, &extent),
             .offsets = call->scratch};
    lt_product_needs(product, call->node, &call->region, 0, &j.need);
    list_offsets(&j, call->scratch);
    int threads = lt_call_threads(call->machine, work_seconds(product, &j.blocking, &extent, call->machine->isa));
    j.item_columns = item_columns(&j.blocking, extent.dims[product->axes], threads);
    j.column_items = lt_ceil_div(extent.dims[product->axes], j.item_columns);
    lt_parallel_for(threads > 1 ? call->threads : NULL, j.blocking.blocks * j.column_items, run_item, &j);
}

#include "backends/cpu/conv/integer/product.h"

#include <string.h>

#include "backends/cpu/conv/integer/blocking.h"
#include "backends/cpu/conv/integer/depthwise.h"
#include "backends/cpu/conv/integer/operands.h"
#include "backends/cpu/product/cost.h"
#include "backends/cpu/product/operands.h"
#include "ops/conv/integer_product.h"

static const char *const algorithms[LT_INTEGER_ALGORITHMS + 1] = {[LT_INTEGER_PAIRS] = "int8",
                                                                  [LT_INTEGER_QUADS] = "int8dot",
                                                                  [LT_INTEGER_WINOGRAD_LINE] = "int8wino1x4",
                                                                  [LT_INTEGER_WINOGRAD] = "int8wino2x4"};

typedef struct job {
    const lt_integer_plan *plan;
    const lt_call *call;
    lt_region need, taps; /* `taps` has one index for each plane of the window. */
    lt_region rows;       /* The call's region, counted in the plan's rows from 0. */
    lt_integer_window window;
    lt_item_grid items;
    uint8_t flip;
    bool in_place;        /* True if the kernel reads the input itself, without a window. */
    bool sums_rows;       /* True if the weights have zero points, which multiply the sums of the rows. */
    lt_integer_gemm gemm; /* The members that all items share. */
} job;

typedef struct block {
    const job *job;
    lt_integer_tables *tables;
    int64_t index[LT_MAX_RANK]; /* The index of the block's first row. */
    int64_t rows;
} block;

static uint8_t *window_of(const block *b) {
    return (uint8_t *)(b->tables + 1);
}

/* How many of the block's rows, from `row` at `index` on, lie in one line. */
static int64_t rows_in_line(const block *b, const int64_t *index, int64_t row) {
    int x = b->job->plan->product.axes - 1;
    return lt_min(b->rows - row, b->job->rows.hi[x] - index[x]);
}

static void next_line(const block *b, int64_t *index) {
    int x = b->job->plan->product.axes - 1;
    index[x] = 0;
    lt_region_next(&b->job->rows, x, index);
}

/* The index of the first output of the row at `index`. */
static void find_output(const job *j, const int64_t *index, int64_t *at) {
    for (int i = 0, x = j->plan->product.axes - 1; i <= x; i++)
        at[i] = j->call->region.lo[i] + index[i] * (i == x ? j->plan->outputs : i == x - 1 ? j->plan->lines : 1);
}

/* Fills the tables of outputs and residuals for `count` rows, from `row` at `index` on. An output beyond the region's
 * end gets NULL. */
static void point_at_outputs(const block *b, const int64_t *index, int64_t row, int64_t count) {
    const job *j = b->job;
    const int64_t *end = j->call->region.hi;
    int x = j->plan->product.axes - 1, residual = ((const lt_integer_attrs *)j->call->node->attrs)->residual;
    int64_t at[LT_MAX_RANK] = {0};
    find_output(j, index, at);
    for (int64_t line = 0; line < j->plan->lines; line++) {
        int64_t first = row * j->plan->outputs + line * j->gemm.line_entries;
        int64_t wanted = line > 0 && ++at[x - 1] == end[x - 1] ? 0 : lt_min(count * j->plan->outputs, end[x] - at[x]);
        if (wanted > 0)
            lt_point_along_row(&j->call->output, at, 1, wanted, (float **)b->tables->outputs + first);
        if (wanted > 0 && residual)
            lt_point_along_row(&j->call->inputs[residual], at, 1, wanted, (float **)b->tables->residuals + first);
        for (int64_t i = wanted; i < count * j->plan->outputs; i++)
            b->tables->outputs[first + i] = NULL;
    }
}

static void point_at_input(const block *b, const int64_t *index, int64_t row, int64_t count) {
    const lt_product *product = &b->job->plan->product;
    int x = product->axes - 1;
    int64_t at[LT_MAX_RANK] = {0};
    find_output(b->job, index, at);
    for (int i = 0; i <= x; i++)
        at[i] *= product->axis[i].stride;
    lt_point_along_row(&b->job->call->inputs[0], at, product->axis[x].stride, count,
                       (float **)b->tables->sources + row);
}

static void fill_tables(const block *b) {
    const lt_integer_window *w = &b->job->window;
    const uint8_t *source = window_of(b) + w->lines_bytes;
    int64_t step = w->point_bytes ? b->job->plan->points * w->point_bytes : w->stride * w->pixel_bytes;
    int64_t index[LT_MAX_RANK];
    memcpy(index, b->index, sizeof index);
    for (int64_t row = 0, count; row < b->rows; row += count, next_line(b, index)) {
        count = rows_in_line(b, index, row);
        point_at_outputs(b, index, row, count);
        if (b->job->in_place)
            point_at_input(b, index, row, count);
        for (int64_t i = 0; i < count && !b->job->in_place; i++, source += step)
            b->tables->sources[row + i] = source;
        source += w->point_bytes ? 0 : w->overhang * w->pixel_bytes;
    }
    for (int64_t row = b->rows; row < lt_tiled_rows(b->rows); row++)
        b->tables->sources[row] = b->tables->sources[0];
}

static void pad(const job *j, uint8_t *to, int64_t pixels) {
    int32_t zero = j->gemm.source_zero;
    if (j->plan->kernels->source_bytes == 1 || zero == 0)
        memset(to, zero, (size_t)(pixels * j->window.pixel_bytes));
    else
        for (int64_t i = 0; i < pixels * j->window.channels; i++)
            ((int16_t *)to)[i] = (int16_t)zero;
}

/* Copies `pixels` from `x` on. `line` starts at the first channel wanted, and is NULL if it is all padding. */
static void copy_line(const job *j, const char *line, int64_t x, int64_t pixels, uint8_t *to) {
    const lt_view *view = &j->call->inputs[0];
    int axis = j->plan->product.axes - 1;
    int64_t channels = j->window.channels;
    int64_t step = j->plan->joined_taps > 1 ? 1 : j->plan->product.axis[axis].stride;
    for (int64_t count; pixels > 0; pixels -= count, x += count * step, to += count * j->window.pixel_bytes) {
        count = line ? lt_uniform_run(view, &j->need, axis, x, step, pixels) : pixels;
        if (!line || x < j->need.lo[axis] || x >= j->need.hi[axis]) {
            pad(j, to, count);
            continue;
        }
        bool adjoin = step * view->stride[axis] == channels;
        j->plan->kernels->copy_sources(&(lt_source_copy){.from = (const uint8_t *)line + lt_view_offset(view, axis, x),
                                                         .to = to,
                                                         .pixels = adjoin ? 1 : count,
                                                         .channels = adjoin ? count * channels : channels,
                                                         .from_stride = step * view->stride[axis],
                                                         .to_stride = j->window.pixel_bytes,
                                                         .flip = j->flip});
    }
}

/* The part of the input that `count` rows read from one group's channels. `at` is the index of their first output. */
typedef struct piece {
    int64_t at[LT_MAX_RANK], count;
    int64_t channel;
} piece;

static void copy_piece(const job *j, const piece *p, const int64_t *tap, uint8_t *to) {
    const lt_product *product = &j->plan->product;
    int x = product->axes - 1;
    const char *line = lt_source_line(product, j->call, &j->need, p->at, tap);
    copy_line(j, line ? line + p->channel : NULL, lt_product_source(&product->axis[x], p->at[x], tap[x]),
              p->count * j->window.stride + j->window.overhang, to);
}

/* In Winograd's algorithm the sums of the inputs come from the copied lines, for each output. This adds those of one
 * segment, for `count` rows from `row` on. */
static void add_output_sums(const block *b, int64_t row, int64_t count) {
    const job *j = b->job;
    const lt_integer_window *w = &j->window;
    lt_integer_tables *tables = b->tables;
    lt_integer_gemm columns = {.rows = count * w->stride + w->overhang,
                               .sources = tables->pixels,
                               .segments = j->plan->lines > 1 ? LT_WINOGRAD_TAPS : 1,
                               .length = w->channels,
                               .segment_stride = w->plane_bytes};
    for (int64_t line = 0; line < j->plan->lines; line++) {
        for (int64_t i = 0; i < columns.rows; i++)
            tables->pixels[i] = window_of(b) + line * w->plane_bytes + i * w->pixel_bytes;
        j->plan->kernels->sum_rows(&columns, tables->pixel_sums);
        int32_t *sums = tables->row_sums + row * w->stride + line * j->gemm.line_entries;
        for (int64_t i = 0; i < count * w->stride; i++)
            sums[i] += tables->pixel_sums[i] + tables->pixel_sums[i + 1] + tables->pixel_sums[i + 2];
    }
}

static void transform_piece(const block *b, const piece *p, const int64_t *first_tap, uint8_t *to) {
    const job *j = b->job;
    const lt_integer_window *w = &j->window;
    int64_t tap[LT_MAX_RANK];
    memcpy(tap, first_tap, sizeof tap);
    for (int64_t line = 0; line < lt_winograd_lines(j->plan->lines); line++, tap[j->plan->product.axes - 2]++)
        copy_piece(j, p, tap, window_of(b) + line * w->plane_bytes);
    j->plan->kernels->transform_sources(&(lt_source_transform){window_of(b), to, p->count, w->pixel_bytes,
                                                               w->point_bytes, j->plan->lines, w->plane_bytes});
}

static void fill_window(const block *b, int64_t channel) {
    const job *j = b->job;
    const lt_integer_window *w = &j->window;
    int64_t index[LT_MAX_RANK], tap[LT_MAX_RANK] = {0};
    int64_t segment_bytes = w->point_bytes ? w->point_bytes / j->plan->segments : w->plane_bytes;
    piece p = {.channel = channel};
    if (w->point_bytes && j->sums_rows)
        memset(b->tables->row_sums, 0, sizeof b->tables->row_sums);
    memcpy(index, b->index, sizeof index);
    for (int64_t row = 0; row < b->rows; row += p.count, next_line(b, index)) {
        p.count = rows_in_line(b, index, row);
        find_output(j, index, p.at);
        uint8_t *to = window_of(b) + (b->tables->sources[row] - window_of(b));
        do {
            if (w->point_bytes)
                transform_piece(b, &p, tap, to);
            else
                copy_piece(j, &p, tap, to);
            if (w->point_bytes && j->sums_rows)
                add_output_sums(b, row, p.count);
            to += segment_bytes;
        } while (lt_region_next(&j->taps, j->taps.rank, tap));
    }
}

static void multiply_block(const block *b, int64_t column, int64_t end) {
    const job *j = b->job;
    const lt_product *product = &j->plan->product;
    const lt_integer_attrs *attrs = j->call->node->attrs;
    lt_integer_gemm gemm = j->gemm;
    gemm.rows = b->rows;
    gemm.sources = b->tables->sources;
    gemm.outputs = b->tables->outputs;
    gemm.residuals = attrs->residual ? b->tables->residuals : NULL;
    gemm.row_sums = j->sums_rows ? b->tables->row_sums : NULL;
    int64_t at[LT_MAX_RANK];
    find_output(j, b->index, at);
    for (int64_t filled = -1; column < end; column += gemm.columns) {
        lt_select_integer_columns(j->plan, j->call, at, column, end, &gemm);
        int64_t channel = column / product->outputs * product->inputs;
        if (channel != filled) {
            filled = channel;
            if (!j->in_place)
                fill_window(b, channel);
            if (j->sums_rows && !j->window.point_bytes)
                j->plan->kernels->sum_rows(&gemm, b->tables->row_sums);
        }
        j->plan->kernels->multiply(&gemm);
    }
}

static void run_item(void *context, int64_t item, int thread) {
    const job *j = context;
    const lt_item_grid *items = &j->items;
    const lt_region *region = &j->rows;
    int axes = j->plan->product.axes;
    int64_t row_block = item / items->column_blocks, first_row = row_block % items->row_blocks * items->block_rows;
    block b = {.job = j,
               .tables = (lt_integer_tables *)((char *)j->call->scratch + thread * lt_integer_thread_bytes(&j->window)),
               .rows = lt_min(items->block_rows, items->rows - first_row)};
    lt_region_seek(region, axes, row_block / items->row_blocks * items->rows + first_row, b.index);
    fill_tables(&b);
    int64_t column = j->call->region.lo[axes] + item % items->column_blocks * items->block_columns;
    multiply_block(&b, column, lt_min(column + items->block_columns, j->call->region.hi[axes]));
}

/* Whether each row is one pixel of the input, and already has the form that the kernel multiplies. */
static bool can_read_in_place(const job *j) {
    const lt_product *product = &j->plan->product;
    const lt_node *node = j->call->node;
    bool can = product->taps == 1 && product->groups == 1 && !j->flip && j->plan->kernels->source_bytes == 1 &&
               product->inputs % j->plan->kernels->terms == 0;
    for (int i = 0; i < product->axes; i++)
        can &= product->axis[i].pad == 0 &&
               (node->shape.dims[i] - 1) * product->axis[i].stride < node->inputs[0]->shape.dims[i];
    return can;
}

/* Sets the members of j->gemm that all items share. */
static void prepare_gemm(job *j) {
    j->gemm = lt_integer_gemm_of(j->plan, j->call);
    j->gemm.segment_stride = j->window.plane_bytes;
    if (j->window.point_bytes) {
        j->gemm.segments = 1;
        j->gemm.lines = j->plan->lines;
        j->gemm.line_entries = LT_MOST_INTEGER_ROWS / j->plan->lines;
        j->gemm.length = j->window.point_bytes / j->plan->kernels->source_bytes;
        j->gemm.point_stride = j->window.point_bytes;
    }
}

static bool product_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                         lt_cost *cost) {
    lt_integer_plan plan;
    lt_integer_geometry(node, &plan.product);
    if (!lt_integer_choose(machine, algorithm, &plan))
        return false;
    if (plan.product.depthwise) {
        lt_integer_depthwise_cost(&plan, machine, extent, cost);
        return true;
    }
    lt_integer_blocking b;
    lt_integer_choose_blocking(&plan, node, machine, extent, &b);
    cost->seconds = lt_items_seconds(machine, b.seconds, lt_item_count(&b.items));
    cost->multiply_adds = (double)(b.items.batches * b.items.rows) * (double)b.items.columns *
                          (double)(plan.segments * (plan.points > 1 ? plan.points * plan.product.inputs : plan.length));
    cost->scratch_bytes = machine->hardware.threads * lt_integer_thread_bytes(&b.window);
    return true;
}

static lt_status product_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_integer_plan plan;
    const lt_product *product = &plan.product;
    lt_integer_geometry(call->node, &plan.product);
    lt_integer_choose(call->machine, call->algorithm, &plan);
    if (product->depthwise) {
        lt_integer_depthwise_run(&plan, call);
        return LT_OK;
    }
    lt_shape extent = lt_region_extent(&call->region);
    lt_integer_blocking b;
    lt_integer_choose_blocking(&plan, call->node, call->machine, &extent, &b);
    job j = {.plan = &plan,
             .call = call,
             .taps = lt_integer_segments(&plan),
             .rows = lt_region_whole(&b.rows),
             .window = b.window,
             .items = b.items,
             .flip = lt_integer_flip(&plan, call->node)};
    lt_product_needs(product, call->node, &call->region, 0, &j.need);
    prepare_gemm(&j);
    j.sums_rows = lt_has_weight_zeros(call->node);
    j.in_place = can_read_in_place(&j);
    lt_parallel_for(b.threads > 1 ? call->threads : NULL, lt_item_count(&j.items), run_item, &j);
    return LT_OK;
}

const lt_kernel lt_cpu_integer_product = {.algorithms = algorithms, .cost = product_cost, .run = product_run};

#include "backends/cpu/conv/integer/product.h"

#include <string.h>

#include "backends/cpu/conv/integer/blocking.h"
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
static void copy_line(const job *j, const char *line, int64_t x, int64_t pixels, int64_t channels, uint8_t *to) {
    const lt_view *view = &j->call->inputs[0];
    int axis = j->plan->product.axes - 1;
    int64_t step = j->plan->joined_taps > 1 ? 1 : j->plan->product.axis[axis].stride;
    for (int64_t count; pixels > 0; pixels -= count, x += count * step, to += count * j->window.pixel_bytes) {
        count = line ? lt_uniform_run(view, &j->need, axis, x, step, pixels) : pixels;
        if (!line || x < j->need.lo[axis] || x >= j->need.hi[axis]) {
            pad(j, to, count);
            continue;
        }
        bool adjoin = step * view->stride[axis] == channels && channels == j->window.channels;
        j->plan->kernels->copy_sources(&(lt_source_copy){.from = (const uint8_t *)line + lt_view_offset(view, axis, x),
                                                         .to = to,
                                                         .pixels = adjoin ? 1 : count,
                                                         .channels = adjoin ? count * channels : channels,
                                                         .from_stride = step * view->stride[axis],
                                                         .to_stride = j->window.pixel_bytes,
                                                         .flip = j->flip});
    }
}

/* The part of the input that `count` rows read from some channels. `at` is the index of their first output. */
typedef struct piece {
    int64_t at[LT_MAX_RANK], count;
    int64_t channel, channels;
} piece;

static void copy_piece(const job *j, const piece *p, const int64_t *tap, uint8_t *to) {
    const lt_product *product = &j->plan->product;
    int x = product->axes - 1;
    const char *line = lt_source_line(product, j->call, &j->need, p->at, tap);
    copy_line(j, line ? line + p->channel : NULL, lt_product_source(&product->axis[x], p->at[x], tap[x]),
              p->count * j->window.stride + j->window.overhang, p->channels, to);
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

static void fill_window(const block *b, int64_t channel, int64_t channels) {
    const job *j = b->job;
    const lt_integer_window *w = &j->window;
    int64_t index[LT_MAX_RANK], tap[LT_MAX_RANK] = {0};
    int64_t segment_bytes = w->point_bytes ? w->point_bytes / j->plan->segments : w->plane_bytes;
    piece p = {.channel = channel, .channels = channels};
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
            to += segment_bytes;
        } while (lt_region_next(&j->taps, j->taps.rank, tap));
    }
}

static const float *vector_from(const lt_call *call, int input, int64_t column) {
    return input ? lt_view_at(&call->inputs[input], &column) : NULL;
}

/* Points `gemm` at the longest run of columns, from `column` to at most `end`, that a kernel can take. */
static void select_columns(const block *b, lt_integer_gemm *gemm, int64_t column, int64_t end) {
    const job *j = b->job;
    const lt_integer_attrs *attrs = j->call->node->attrs;
    int64_t at[LT_MAX_RANK];
    find_output(j, b->index, at);
    lt_panels panels = lt_product_weights(&j->plan->product, j->call, at, column, end);
    int64_t in_panel = column % lt_product_series(&j->plan->product) % LT_PANEL;
    const int8_t *panel = (const int8_t *)(panels.data - in_panel);
    gemm->columns = panels.columns;
    gemm->weights = panel + in_panel * j->plan->kernels->terms * j->plan->kernels->weight_bytes;
    gemm->column_sums = (const int32_t *)(panel + lt_integer_weight_bytes(j->plan)) + in_panel;
    gemm->panel_bytes = panels.stride * (int64_t)sizeof(float);
    gemm->weight_zeros = vector_from(j->call, attrs->weight_zeros, column);
    gemm->scales = vector_from(j->call, attrs->scales, column);
    gemm->biases = vector_from(j->call, attrs->biases, column);
    gemm->output_offset = column;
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
    gemm.row_sums = (attrs->weight_zeros || gemm.weight_shift != 0) && !product->depthwise ? b->tables->row_sums : NULL;
    for (int64_t filled = -1; column < end; column += gemm.columns) {
        select_columns(b, &gemm, column, product->depthwise ? lt_min(end, column + j->window.channels) : end);
        int64_t channel = column / product->outputs * product->inputs;
        if (channel != filled) {
            filled = channel;
            if (!j->in_place)
                fill_window(b, channel, product->depthwise ? gemm.columns : product->inputs);
            if (gemm.row_sums)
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
    const lt_node *node = j->call->node;
    const lt_integer_attrs *attrs = node->attrs;
    bool is_signed = node->inputs[0]->dtype == LT_I8;
    float zero = attrs->input_zero ? *(const float *)j->call->inputs[attrs->input_zero].data : 0;
    j->flip = is_signed != j->plan->kernels->signed_sources ? 0x80 : 0;
    j->gemm = (lt_integer_gemm){.segments = j->plan->segments,
                                .length = j->plan->length,
                                .segment_stride = j->window.plane_bytes,
                                .term_stride = j->window.pixel_bytes,
                                .source_zero = (int32_t)zero + (is_signed ? j->flip : -j->flip),
                                .weight_shift = node->inputs[1]->inputs[0]->dtype == LT_U8 ? -0x80 : 0,
                                .requantising = attrs->requantising,
                                .output_type = node->dtype,
                                .residual_type = attrs->residual ? node->inputs[attrs->residual]->dtype : LT_U8};
    if (j->window.point_bytes) {
        j->gemm.segments = 1;
        j->gemm.lines = j->plan->lines;
        j->gemm.line_entries = LT_MOST_INTEGER_ROWS / j->plan->lines;
        j->gemm.length = j->window.point_bytes / j->plan->kernels->source_bytes;
        j->gemm.term_stride = j->window.point_bytes;
    }
}

static bool product_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                         lt_cost *cost) {
    lt_integer_plan plan;
    lt_integer_geometry(node, &plan.product);
    /* Zero points of the weights need the sums of the input's rows, which Winograd's algorithm does not have. */
    if (!lt_integer_choose(node->inputs[1], machine, algorithm, &plan) ||
        (plan.points > 1 && ((const lt_integer_attrs *)node->attrs)->weight_zeros))
        return false;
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
    lt_integer_choose(call->node->inputs[1], call->machine, call->algorithm, &plan);
    lt_shape extent = lt_region_extent(&call->region);
    lt_integer_blocking b;
    lt_integer_choose_blocking(&plan, call->node, call->machine, &extent, &b);
    job j = {.plan = &plan,
             .call = call,
             .taps.rank = product->axes,
             .rows = lt_region_whole(&b.rows),
             .window = b.window,
             .items = b.items};
    lt_product_needs(product, call->node, &call->region, 0, &j.need);
    for (int i = 0; i < product->axes; i++)
        j.taps.hi[i] = product->axis[i].taps / (i == product->axes - 1 ? plan.joined_taps : 1);
    if (plan.lines > 1)
        j.taps.hi[product->axes - 2] = 1;
    prepare_gemm(&j);
    j.in_place = can_read_in_place(&j);
    lt_parallel_for(b.threads > 1 ? call->threads : NULL, lt_item_count(&j.items), run_item, &j);
    return LT_OK;
}

const lt_kernel lt_cpu_integer_product = {.algorithms = algorithms, .cost = product_cost, .run = product_run};

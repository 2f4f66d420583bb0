#include "backends/cpu/conv/filter_block.h"

#include <string.h>

#include "backends/cpu/conv/winograd/guard.h"
#include "backends/cpu/kernels/outer.h"

/* Summation has three levels, which keeps the rounding errors small. A chunk of terms is summed in registers, a round
 * of this many chunks in the scratch, and the rounds in the output. */
#define ROUND_CHUNKS 256

/* The list of tiles that need direct sums holds this many chunks. A round ends early when the list could overflow. */
#define SPOILED_CHUNKS 2

#define RESTORED_INPUTS 8 /* The number of input channels that are transformed back at a time. */

/* One of the node's two inputs, presented as the input of a convolution that has only the block's channels. */
typedef struct operand {
    lt_product product;
    lt_view view;
    lt_call call;
    lt_winograd winograd;
    lt_tiles tiles; /* Direct sums use only the member `need`. */
} operand;

typedef struct worker {
    const lt_filter_block *block;
    const lt_outer_kernels *kernels;
    operand input, gradient;
    float *sums, *terms, *spare;
    lt_spoiled_tile *spoiled; /* The tiles of this round that need direct sums. */
    int64_t spoiled_count;
} worker;

lt_filter_layout lt_filter_layout_of(const lt_product *product, const lt_winograd *winograd, int64_t inputs,
                                     int64_t outputs, int64_t chunk) {
    lt_filter_layout l = {.points = winograd ? winograd->points : 1, .chunk = chunk};
    l.rows_per_input = lt_filter_rows_per_input(product, winograd);
    int64_t rows = lt_tiled_rows(l.rows_per_input * inputs);
    l.column_offset = lt_round_up(rows, LT_PANEL);
    l.term_stride = lt_odd_cache_lines(l.column_offset + outputs);
    l.term_point_stride = lt_odd_cache_lines(chunk * l.term_stride);
    l.term_floats = product->depthwise ? 0 : l.points * l.term_point_stride;
    l.sum_point_stride = lt_odd_cache_lines(rows * LT_PANEL);
    l.panel_stride = lt_odd_cache_lines(l.points * l.sum_point_stride);
    l.sum_floats = lt_ceil_div(outputs, LT_PANEL) * l.panel_stride;
    int64_t restoring = (product->taps + l.points) * RESTORED_INPUTS * LT_PANEL;
    l.spare_floats = winograd ? lt_max(LT_TILE_LINES_FLOATS, restoring) : 0;
    int64_t listed = winograd ? SPOILED_CHUNKS * chunk * (int64_t)(sizeof(lt_spoiled_tile) / sizeof(float)) : 0;
    l.floats = l.sum_floats + l.term_floats + l.spare_floats + lt_round_up(listed, LT_PANEL);
    return l;
}

static void open_operand(const lt_filter_block *b, int input, int64_t first_channel, int64_t channels, operand *o) {
    o->product = *b->product;
    o->product.inputs = channels;
    o->product.input_type = b->call->node->inputs[input]->dtype;
    o->view = b->call->inputs[input];
    o->view.origin[o->product.axes] -= first_channel;
    o->call = *b->call;
    o->call.inputs = &o->view;
    o->call.region.rank--;
    if (b->winograd) {
        o->winograd = *b->winograd;
        o->winograd.product = &o->product;
        lt_tiles_open(&o->tiles, &o->winograd, &o->call);
    }
    b->call->node->op->needs(b->call->node, &b->call->region, input, &o->tiles.need);
}

/* The gradient's tiles do not overlap, so it is described as the input of a filter with one tap. */
static void open_operands(worker *w) {
    const lt_filter_block *b = w->block;
    int64_t group_start = b->first_output / b->product->outputs * b->product->inputs;
    open_operand(b, 0, group_start + b->first_input, b->product->depthwise ? b->outputs : b->inputs, &w->input);
    open_operand(b, 1, b->first_output, b->outputs, &w->gradient);
    for (int i = 0; i < b->product->axes; i++)
        w->gradient.product.axis[i] = (lt_product_axis){1, 1, b->product->axis[i].dilation, 0};
    w->gradient.winograd.y.taps = w->gradient.winograd.x.taps = 1;
    w->gradient.tiles.kernels = LT_TABLE_FOR(lt_winograd_gradient_kernels, b->call->machine->hardware.isa);
}

/* ---- Direct sums ---- */

/* Returns the first lt_uniform_run among up to `limit` pixels of a line, which start at `x` and lie a stride apart.
 * Padding reads lt_zeros. */
static lt_pixels pixels_at(const operand *o, const char *line, int64_t x, int64_t limit) {
    int64_t stride = o->product.axis[o->product.axes - 1].stride;
    return lt_uniform_pixels(&o->product, &o->view, &o->tiles.need, line, x, stride, limit);
}

/* The number of windows from `x` on, up to `limit`, whose taps along the line are contiguous in the view. */
static int64_t joined_windows(const operand *o, int64_t x, int64_t limit) {
    int axis = o->product.axes - 1;
    const lt_product_axis *along = &o->product.axis[axis];
    const lt_region *need = &o->tiles.need;
    if (x < need->lo[axis] || x >= need->hi[axis])
        return 0;
    int64_t room = lt_view_unbroken(&o->view, axis, x, need->hi[axis] - x) - along->taps;
    return room < 0 ? 0 : lt_min(limit, room / along->stride + 1);
}

/* Copies the taps along one line of the input, for `count` terms. Where the taps adjoin in memory, one copy takes them
 * all. */
static void gather_line(const worker *w, const char *line, int64_t x, int64_t count, float *to) {
    const operand *o = &w->input;
    int axis = o->product.axes - 1;
    const lt_product_axis *along = &o->product.axis[axis];
    int64_t channels = o->product.inputs, stride = w->block->layout->term_stride;
    bool joins =
        line && along->dilation == 1 && o->view.stride[axis] == channels * lt_dtype_bytes(o->product.input_type);
    for (int64_t done = 0, taken; done < count; done += taken, x += taken * along->stride) {
        taken = joins ? joined_windows(o, x, count - done) : 0;
        if (taken > 0) {
            lt_pixels p = pixels_at(o, line, x, taken);
            p.channels *= along->taps;
            w->kernels->copy_pixels(&p, to + done * stride, stride);
            continue;
        }
        taken = joins ? 1 : count;
        for (int64_t tap = 0; tap < along->taps; tap++) {
            lt_pixels p;
            for (int64_t at = 0; at < taken; at += p.count) {
                p = pixels_at(o, line, x + tap * along->dilation + at * along->stride, taken - at);
                w->kernels->copy_pixels(&p, to + (done + at) * stride + tap * channels, stride);
            }
        }
    }
}

/* Adds to the sums of the taps along one line, from `sums` on. */
static void sum_line_depthwise(const worker *w, const char *line, int64_t x, const lt_pixels *gradient, float *sums) {
    const lt_product_axis *along = &w->input.product.axis[w->input.product.axes - 1];
    for (int64_t tap = 0; tap < along->taps; tap++) {
        lt_pixels p, paired = *gradient;
        for (int64_t at = 0; at < gradient->count; at += p.count) {
            p = pixels_at(&w->input, line, x + tap * along->dilation + at * along->stride, gradient->count - at);
            paired.from = (const char *)gradient->from + at * gradient->step * lt_dtype_bytes(gradient->dtype);
            w->kernels->sum_depthwise(&p, &paired, sums + tap * LT_PANEL, w->block->layout->panel_stride);
        }
    }
}

/* Gathers the terms of up to `limit` pixels of one line from `index` on, and returns their number. A depthwise product
 * sums them at once. */
static int64_t take_pixels(const worker *w, const int64_t *index, int64_t limit, float *terms) {
    const lt_product *product = &w->input.product;
    const lt_filter_layout *layout = w->block->layout;
    int axis = product->axes - 1;
    lt_pixels gradient = pixels_at(&w->gradient, lt_row_address(&w->gradient.view, axis, index), index[axis], limit);
    lt_region taps = {.rank = axis};
    for (int i = 0; i < axis; i++)
        taps.hi[i] = product->axis[i].taps;
    int64_t tap[LT_MAX_RANK] = {0}, x = lt_product_source(&product->axis[axis], index[axis], 0), row = 0;
    do {
        const char *line = lt_source_line(product, &w->input.call, &w->input.tiles.need, index, tap);
        if (product->depthwise)
            sum_line_depthwise(w, line, x, &gradient, w->sums + row * LT_PANEL);
        else
            gather_line(w, line, x, gradient.count, terms + row);
        row += product->axis[axis].taps * w->block->inputs;
    } while (lt_region_next(&taps, axis, tap));
    if (!product->depthwise)
        w->kernels->copy_pixels(&gradient, terms + layout->column_offset, layout->term_stride);
    return gradient.count;
}

static void take_chunk(const worker *w, int64_t first, int64_t count) {
    int64_t stride = w->block->product->depthwise ? 0 : w->block->layout->term_stride;
    for (int64_t done = 0, index[LT_MAX_RANK]; done < count;) {
        lt_region_seek(&w->input.call.region, w->input.product.axes, first + done, index);
        done += take_pixels(w, index, count - done, w->terms + done * stride);
    }
}

/* ---- Winograd's method ---- */

static void clear_term(const worker *w, int64_t term) {
    const lt_filter_layout *layout = w->block->layout;
    for (int64_t point = 0; point < layout->points; point++)
        memset(w->terms + point * layout->term_point_stride + term * layout->term_stride, 0,
               (size_t)layout->term_stride * sizeof(float));
}

/* Transforms a chunk of tiles into terms. A spoiled tile, as winograd/guard.h defines it, gives zeros, and is listed
 * for direct sums. */
static void transform_chunk(worker *w, int64_t first, int64_t count) {
    const lt_filter_layout *layout = w->block->layout;
    float input_peaks[LT_PANEL] = {0}, gradient_peaks[LT_PANEL] = {0};
    lt_tile_buffer inputs = {w->terms, first, count, layout->term_stride, layout->term_point_stride, input_peaks};
    lt_tile_buffer gradients = inputs;
    gradients.data += layout->column_offset;
    gradients.peaks = gradient_peaks;
    lt_tiles_load(&w->input.tiles, &inputs, w->spare);
    lt_tiles_load(&w->gradient.tiles, &gradients, w->spare);

    lt_spoiled_tile *found = w->spoiled + w->spoiled_count;
    int64_t found_count = lt_find_spoiled_terms(&w->input.tiles, &inputs, &w->gradient.tiles, &gradients, found);
    for (int64_t i = 0; i < found_count; i++) {
        clear_term(w, found[i].tile - first);
        if (found[i].direct)
            w->spoiled[w->spoiled_count++] = found[i];
    }
}

/* Transforms `floats` of one panel back to taps. Returns them as [taps][floats], in the spare scratch. */
static const float *restore_taps(const worker *w, const float *sums, int64_t floats) {
    const lt_winograd *winograd = w->block->winograd;
    const lt_filter_layout *layout = w->block->layout;
    const lt_winograd_form *forms = w->gradient.tiles.kernels->forms;
    int64_t row = winograd->x.points * floats;
    float *between = w->spare, *taps = between + winograd->points * floats;
    lt_pass down = {.to = between, .to_stride = row, .to_step = floats, .count = floats};
    down.repeats = winograd->x.points;
    down.from_step = layout->sum_point_stride;
    lt_pass across = {.to = taps, .to_stride = floats, .to_step = winograd->x.taps * floats, .count = floats};
    across.repeats = winograd->y.taps;
    across.from_step = row;
    for (int i = 0; i < winograd->x.points; i++)
        across.from[i] = between + i * floats;
    for (int64_t summed = 0; summed < layout->rows_per_input; summed++, sums += w->block->inputs * LT_PANEL) {
        for (int i = 0; i < winograd->y.points; i++)
            down.from[i] = sums + i * winograd->x.points * layout->sum_point_stride;
        forms[winograd->y.form].output(&down);
        forms[winograd->x.form].output(&across);
        across.to += across.repeats * across.to_step;
    }
    return taps;
}

/* ---- Summing and writing ---- */

/* Adds the products of the first `count` terms to the sums, or starts the sums with them. */
static void sum_terms(const worker *w, int64_t count, bool adds) {
    const lt_filter_layout *layout = w->block->layout;
    w->kernels->sum(&(lt_outer_sum){.points = layout->points,
                                    .count = count,
                                    .rows = layout->rows_per_input * w->block->inputs,
                                    .columns = w->block->outputs,
                                    .terms = w->terms,
                                    .term_stride = layout->term_stride,
                                    .term_point_stride = layout->term_point_stride,
                                    .column_offset = layout->column_offset,
                                    .sums = w->sums,
                                    .panel_stride = layout->panel_stride,
                                    .sum_point_stride = layout->sum_point_stride,
                                    .adds = adds});
}

/* Sums one round of terms from `first` on, and returns the first term of the next round. */
static int64_t sum_round(worker *w, int64_t first) {
    const lt_filter_block *b = w->block;
    int64_t chunk = b->layout->chunk, end = lt_min(first + ROUND_CHUNKS * chunk, b->end_term), at = first;
    if (b->product->depthwise || first == end)
        memset(w->sums, 0, (size_t)b->layout->sum_floats * sizeof(float));
    w->spoiled_count = 0;
    for (int64_t left = lt_ceil_div(end - first, chunk); left > 0 && w->spoiled_count <= (SPOILED_CHUNKS - 1) * chunk;
         left--) {
        int64_t count = lt_ceil_div(end - at, left);
        if (b->winograd)
            transform_chunk(w, at, count);
        else
            take_chunk(w, at, count);
        if (!b->product->depthwise)
            sum_terms(w, count, at > first);
        at += count;
    }
    return at;
}

static void write_panel(const worker *w, int64_t panel, bool adds) {
    const lt_filter_block *b = w->block;
    const lt_region *region = &b->call->region;
    int last = region->rank - 1;
    int64_t index[LT_MAX_RANK] = {0}, taps = b->product->taps, most = b->winograd ? RESTORED_INPUTS : b->inputs;
    lt_panel_unpack unpack = {.columns = lt_min(LT_PANEL, b->outputs - panel * LT_PANEL), .taps = taps, .adds = adds};
    for (int64_t input = 0; input < b->inputs; input += most) {
        int64_t inputs = lt_min(most, b->inputs - input), start = (b->first_input + input) * taps;
        const float *sums = w->sums + panel * b->layout->panel_stride + input * LT_PANEL;
        unpack.tap_stride = inputs * LT_PANEL;
        unpack.panel = b->winograd ? restore_taps(w, sums, unpack.tap_stride) : sums;
        unpack.first = lt_max(region->lo[last] - start, 0);
        unpack.end = lt_min(region->hi[last] - start, inputs * taps);
        index[last] = start + unpack.first;
        index[last - 1] = b->first_output + panel * LT_PANEL;
        char *column = lt_row_address(b->output, last - 1, index) + index[last] * (int64_t)sizeof(float);
        for (int i = 0; i < unpack.columns; i++)
            unpack.rows[i] = (float *)(column + lt_view_offset(b->output, last - 1, index[last - 1] + i));
        w->kernels->unpack_panel(&unpack);
    }
}

static void write_sums(const worker *w, bool adds) {
    for (int64_t panel = 0; panel * LT_PANEL < w->block->outputs; panel++)
        write_panel(w, panel, adds);
}

static void open_worker(worker *w, const lt_filter_block *block) {
    *w = (worker){.block = block, .kernels = LT_TABLE_FOR(lt_outer_kernels, block->call->machine->hardware.isa)};
    w->sums = block->scratch;
    w->terms = w->sums + block->layout->sum_floats;
    w->spare = w->terms + block->layout->term_floats;
    w->spoiled = (lt_spoiled_tile *)(w->spare + block->layout->spare_floats);
    open_operands(w);
}

/* Adds the listed tiles by direct sums. A tile has more points than the filter has taps, so their sums and terms fit
 * where the transformed ones were. */
static void add_spoiled_tiles(const worker *transformed) {
    lt_filter_block block = *transformed->block;
    lt_filter_layout layout =
        lt_filter_layout_of(block.product, NULL, block.inputs, block.outputs, block.layout->chunk);
    block.winograd = NULL;
    block.layout = &layout;
    worker w;
    open_worker(&w, &block);
    int64_t taken = 0;
    for (int64_t i = 0; i < transformed->spoiled_count; i++) {
        const lt_spoiled_tile *spoiled = &transformed->spoiled[i];
        lt_row_index pixels[LT_MOST_TILE_PIXELS];
        int64_t count = lt_list_tile_outputs(&transformed->input.tiles, spoiled->tile, spoiled->direct, pixels);
        for (int64_t pixel = 0; pixel < count; pixel++) {
            int64_t term = taken++ % layout.chunk;
            take_pixels(&w, pixels[pixel].at, 1, w.terms + term * layout.term_stride);
            if (term == layout.chunk - 1 || (pixel == count - 1 && i == transformed->spoiled_count - 1))
                sum_terms(&w, term + 1, taken > layout.chunk);
        }
    }
    write_sums(&w, true);
}

void lt_filter_block_run(const lt_filter_block *block) {
    worker w;
    open_worker(&w, block);
    int64_t first = block->first_term;
    do {
        bool adds = block->adds || first > block->first_term;
        first = sum_round(&w, first);
        write_sums(&w, adds);
        if (w.spoiled_count > 0)
            add_spoiled_tiles(&w);
    } while (first < block->end_term);
}

/* What convolutions and matrix products have in common. Each index of the output's leading axes is a row, which
 * gathers a window of the first input's rows and multiplies it by the packed weights in the second input. A matrix
 * product is the case where every window has one tap. */
#ifndef LT_OPS_PRODUCT_H
#define LT_OPS_PRODUCT_H

#include <string.h>

#include "ops/epilogue.h"

typedef struct lt_product_axis {
    int64_t taps, stride, dilation, pad;
} lt_product_axis;

/* The index of the input that a tap reads for an index of the output. Outside the input lie zeros. */
static inline int64_t lt_product_source(const lt_product_axis *axis, int64_t index, int64_t tap) {
    return index * axis->stride - axis->pad + tap * axis->dilation;
}

typedef struct lt_product {
    int axes;       /* all but the last, which holds the channels */
    int batch_axes; /* the first axes, along which the weights may differ */
    lt_product_axis axis[LT_MAX_RANK - 1];
    int64_t taps;                    /* of all axes together */
    int64_t groups, inputs, outputs; /* channels are those of one group */
    bool depthwise;                  /* groups have so few outputs that a panel holds several groups */
    const lt_epilogue_attrs *epilogue;
    lt_dtype input_type, weight_type, residual_type, output_type; /* as they are kept */
} lt_product;

/* The index of one of a product's rows. */
typedef struct lt_row_index {
    int64_t at[LT_MAX_RANK];
} lt_row_index;

/* Sets the epilogue and the types from the node of a convolution or a matrix product. */
static inline void lt_product_attach(lt_product *product, const lt_node *node) {
    product->epilogue = node->attrs;
    product->input_type = node->inputs[0]->dtype;
    product->weight_type = node->inputs[1]->dtype;
    product->residual_type = product->epilogue->residual ? node->inputs[product->epilogue->residual]->dtype : LT_F32;
    product->output_type = node->dtype;
}

/* Packed weights are a row of panels, in which each series of this many output channels starts a new one. */
static inline int64_t lt_product_series(const lt_product *product) {
    return product->depthwise ? product->groups * product->outputs : product->outputs;
}

/* The panel that holds an output channel; for the channel after the last, the number of panels. */
int64_t lt_product_panel(const lt_product *product, int64_t column);

/* Serves as `needs` for every input. */
void lt_product_needs(const lt_product *product, const lt_node *node, const lt_region *region, int input,
                      lt_region *need);

/* The longest stretch of weights from `column` to at most `end` that a kernel can take. `index` has the batch axes. */
lt_panels lt_product_weights(const lt_product *product, const lt_call *call, const int64_t *index, int64_t column,
                             int64_t end);

/* The address of channel 0 at `index` on the first `axes` axes, whether or not the view holds that channel. */
static inline char *lt_row_address(const lt_view *view, int axes, const int64_t *index) {
    int64_t offset = -view->origin[view->rank - 1] * view->stride[view->rank - 1];
    for (int axis = 0; axis < axes; axis++)
        offset += lt_view_offset(view, axis, index[axis]);
    return view->data + offset;
}

/* The addresses of `count` rows, from `index` on, `step` apart along the axis before the channels. */
static inline void lt_point_along_row(const lt_view *view, const int64_t *index, int64_t step, int64_t count,
                                      float **table) {
    int x = view->rank - 2;
    char *line = lt_row_address(view, x, index);
    for (int64_t i = 0, at = index[x]; i < count; i++, at += step)
        table[i] = (float *)(line + lt_view_offset(view, x, at));
}

/* The line of the input that `tap` reads for the output's line `index`, or NULL outside `need`. A line runs along the
 * axis before the channels. */
static inline const char *lt_source_line(const lt_product *product, const lt_call *call, const lt_region *need,
                                         const int64_t *index, const int64_t *tap) {
    int64_t at[LT_MAX_RANK];
    for (int i = 0; i < product->axes - 1; i++) {
        at[i] = lt_product_source(&product->axis[i], index[i], tap[i]);
        if (at[i] < need->lo[i] || at[i] >= need->hi[i])
            return NULL;
    }
    return lt_row_address(&call->inputs[0], product->axes - 1, at);
}

/* Whether threads divide these rows among them, and not the columns. A thread that keeps to its rows from one product
 * to the next finds them in its own cache, but it needs enough of them to pay for fetching all the weights. */
#define LT_THREAD_ROWS 48
static inline bool lt_shares_rows(int64_t rows, int64_t threads) {
    return rows >= LT_THREAD_ROWS * threads;
}

/* The size of equal parts, a multiple of `unit`, when `total` is cut into `parts`. */
static inline int64_t lt_part_size(int64_t total, int64_t parts, int64_t unit) {
    return lt_round_up(lt_ceil_div(total, parts), unit);
}

/* Tiles of `outputs` indices that lie `dilation` apart, so that within a tile the filter is not dilated. Where the
 * dilation does not divide the extent, the first phases are one index longer. */
typedef struct lt_axis_tiling {
    int64_t outputs, dilation;
    int64_t long_phases, long_tiles, short_tiles; /* tiles are those of one phase */
    int64_t count, partial;                       /* partial tiles hang over the end of their phase */
} lt_axis_tiling;

lt_axis_tiling lt_tile_extent(int64_t extent, int64_t outputs, int64_t dilation);

/* Where a tile starts in the extent. `left` is how many tiles its phase has from it on. */
int64_t lt_tile_start(const lt_axis_tiling *tiling, int64_t tile, int64_t *left);

/* Of at most `limit` indices `step` apart from `at` on, how many are alike: all outside `need`, or all inside and
 * evenly spaced in the view. */
static inline int64_t lt_alike_indices(const lt_view *view, const lt_region *need, int axis, int64_t at, int64_t step,
                                       int64_t limit) {
    if (at >= need->hi[axis])
        return limit;
    int64_t span = at < need->lo[axis] ? need->lo[axis] - at : lt_view_unbroken(view, axis, at, need->hi[axis] - at);
    return lt_min(limit, step == 1 ? span : lt_ceil_div(span, step));
}

/* An odd number of cache lines, so that evenly spaced rows do not fall into the same few sets of the cache. */
static inline int64_t lt_odd_lines(int64_t floats) {
    return (lt_ceil_div(floats, LT_PANEL) | 1) * LT_PANEL;
}

/* What padding points to. */
#define LT_ZERO_FLOATS 1024
extern const float lt_zeros[LT_ZERO_FLOATS];

/* Of at most `limit` pixels of a line of the input, `step` apart from `x` on, those that are alike. Pixels outside
 * `need`, and those of a line that is NULL, all lie at lt_zeros. */
lt_pixels lt_alike_pixels(const lt_product *product, const lt_view *view, const lt_region *need, const char *line,
                          int64_t x, int64_t step, int64_t limit);

/* The speed of one core, for cost models. */
typedef struct lt_core_speed {
    double multiply_add; /* seconds for each, in a full register tile */
    double vector;       /* seconds for each float that passes through one simple vector instruction */
    int64_t lanes;
} lt_core_speed;

lt_core_speed lt_core_speed_of(lt_isa isa);

/* One thread's time for `multiplying` seconds of arithmetic on weights that it has to fetch from outside its cache. */
double lt_with_fetching(const lt_machine *machine, double multiplying, double weight_bytes);

/* One thread's time to wait for activations that lie in the last cache, or in another core's. */
static inline double lt_waiting_seconds(double floats) {
    return floats * 0.4e-9;
}

/* The time of a call whose work, `seconds` on one thread, comes in `items` equal parts. */
double lt_items_seconds(const lt_machine *machine, double seconds, int64_t items);

#endif

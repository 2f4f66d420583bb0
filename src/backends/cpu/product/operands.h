/* Addresses in the operands of a product: rows of the input and the output, which may lie in rings, and panels of
 * packed weights. A panel is the CPU's layout of a packed block. A line is a run of pixels along the last spatial axis.
 */
#ifndef LT_BACKENDS_CPU_PRODUCT_OPERANDS_H
#define LT_BACKENDS_CPU_PRODUCT_OPERANDS_H

#include "backends/cpu/kernels/gemm.h"
#include "graph/backend.h"
#include "ops/product/product.h"

_Static_assert(LT_PANEL == LT_PACKED_COLUMNS, "a panel holds the columns of one packed block");

/* The index of one of a product's rows. */
typedef struct lt_row_index {
    int64_t at[LT_MAX_RANK];
} lt_row_index;

/* The length of lt_zeros, the array that stands in for every pixel of padding. */
#define LT_ZERO_FLOATS 1024
extern const float lt_zeros[LT_ZERO_FLOATS];

/* The longest run of columns, from `column` to at most `end`, that a kernel can take in one call. `index` gives the
 * position on the batch axes. */
lt_panels lt_product_weights(const lt_product *product, const lt_call *call, const int64_t *index, int64_t column,
                             int64_t end);

/* The address of a column's bias, or NULL if there is no bias. */
static inline const float *lt_epilogue_bias(const lt_epilogue_attrs *attrs, const lt_call *call, int64_t column) {
    return attrs->bias ? lt_view_at(&call->inputs[attrs->bias], &column) : NULL;
}

/* The activation for the epilogues of a product's tiles. It does nothing if lt_activate_block has the job. */
static inline lt_activation lt_tile_activation(const lt_product *product) {
    const lt_activation *activation = &product->epilogue->activation;
    return lt_defers_activation(activation, product->output_type) ? (lt_activation){0} : *activation;
}

/* Applies what lt_tile_activation has left out to the columns from `column` to before `end`. */
static inline void lt_activate_block(const lt_product *product, const lt_call *call, float *const *rows, int64_t count,
                                     int64_t column, int64_t end) {
    const lt_activation *activation = &product->epilogue->activation;
    if (lt_defers_activation(activation, product->output_type))
        LT_TABLE_FOR(lt_gemm_kernels, call->machine->hardware.isa)
            ->activate(activation, rows, count, column, end - column);
}

/* The address of channel 0 at `index` on the first `axes` axes, whether or not the view holds that channel. */
static inline char *lt_row_address(const lt_view *view, int axes, const int64_t *index) {
    int64_t offset = -view->origin[view->rank - 1] * view->stride[view->rank - 1];
    for (int axis = 0; axis < axes; axis++)
        offset += lt_view_offset(view, axis, index[axis]);
    return view->data + offset;
}

/* Fills `table` with `count` addresses that lie `apart` bytes apart. */
static inline void lt_point_evenly(const char *first, int64_t apart, int64_t count, const float **table) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        table[i] = (const float *)(first + i * apart);
}

/* Fills `table` with the addresses of `count` rows that lie `step` apart along a line, from `index` on. */
static inline void lt_point_along_row(const lt_view *view, const int64_t *index, int64_t step, int64_t count,
                                      float **table) {
    int x = view->rank - 2;
    char *line = lt_row_address(view, x, index);
    int64_t apart = step * view->stride[x], last = index[x] + (count - 1) * step;
    int64_t offset = lt_view_offset(view, x, index[x]);
    if (lt_view_offset(view, x, last) == offset + (count - 1) * apart)
        lt_point_evenly(line + offset, apart, count, (const float **)table);
    else
        for (int64_t i = 0, at = index[x]; i < count; i++, at += step)
            table[i] = (float *)(line + lt_view_offset(view, x, at));
}

/* The line of the input that `tap` reads for the output's line at `index`, or NULL if that line is outside `need`. */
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

/* Takes up to `limit` indices that lie `step` apart from `at` on, and returns the length of their first uniform run.
 * The indices of such a run are either all outside `need`, or all inside it and evenly spaced in memory. */
static inline int64_t lt_uniform_run(const lt_view *view, const lt_region *need, int axis, int64_t at, int64_t step,
                                     int64_t limit) {
    if (at >= need->hi[axis])
        return limit;
    int64_t span = at < need->lo[axis] ? need->lo[axis] - at : lt_view_unbroken(view, axis, at, need->hi[axis] - at);
    return lt_min(limit, step == 1 ? span : lt_ceil_div(span, step));
}

/* The first uniform run among up to `limit` pixels of an input line, which lie `step` apart from `x` on. Pixels outside
 * `need`, and those of a line that is NULL, all lie at lt_zeros. */
lt_pixels lt_uniform_pixels(const lt_product *product, const lt_view *view, const lt_region *need, const char *line,
                            int64_t x, int64_t step, int64_t limit);

#endif

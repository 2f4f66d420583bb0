/* A filter's tap t is its first output for an input that is 1 at pixel t and 0 elsewhere. That output is the plain sum
 * of the products at all points but the last. So a tap is a weighted sum of the filter's points, and the input
 * transform of such an impulse gives the weights. */
#include "backends/cpu/conv/winograd/filters.h"

#include <string.h>

#include "backends/cpu/product/panels.h"

/* The inverse of the filter transform along one axis. factors[point][tap] is the weight of a point in a tap. */
typedef struct inverse {
    float factors[LT_MAX_POINTS][LT_PANEL];
    int64_t points; /* The number of points that contribute, which leaves out the last. */
} inverse;

typedef struct restorer {
    const lt_winograd *winograd;
    lt_isa isa;
    const lt_winograd_kernels *kernels;
    inverse z, y, x;
    float *spare; /* Scratch in which a run of 16-bit rows is widened. */
} restorer;

/* Which filter a tap along one axis belongs to, and which of that filter's taps it is. */
typedef struct tap_place {
    int64_t summed, tap;
} tap_place;

static void invert(const lt_winograd_kernels *kernels, const lt_winograd_axis *transform, inverse *result) {
    static const float impulse[2 * LT_MAX_POINTS] = {[LT_MAX_POINTS] = 1};
    lt_pass pass = {.to = result->factors[0], .to_stride = LT_PANEL, .count = LT_MAX_POINTS, .repeats = 1};
    for (int pixel = 0; pixel < transform->points; pixel++)
        pass.from[pixel] = impulse + LT_MAX_POINTS - pixel;
    kernels->forms[transform->form].input(&pass);
    result->points = lt_max(transform->points - 1, 1);
}

static tap_place place_of(const lt_winograd_axis *transform, const lt_product_axis *axis, int64_t tap) {
    if (transform->pieces > 1) {
        int64_t piece = lt_min(tap / transform->outputs, transform->pieces - 1);
        return (tap_place){piece, tap - lt_first_tap(transform, piece)};
    }
    return transform->points > 1 ? (tap_place){tap % axis->stride, tap / axis->stride} : (tap_place){tap, 0};
}

/* Some rows of a packed panel, as floats. */
static const float *packed_rows(const restorer *r, const float *panel, int64_t first, int64_t count) {
    const lt_winograd *w = r->winograd;
    if (w->product->weight_type == LT_F32)
        return panel + first * LT_PANEL;
    lt_panel_rows rows = {LT_PANEL_SCALED, (char *)panel, w->points * w->depth, first, count};
    LT_TABLE_FOR(lt_convert_kernels, r->isa)->widen_panel(&rows, r->spare);
    return r->spare;
}

/* Adds `count` input channels of one tap, from the direct panel's row `row` on, to the zeros at `to`. */
static void restore_tap(const restorer *r, const float *panel, int64_t row, int64_t count, float *to) {
    const lt_winograd *w = r->winograd;
    const lt_product_axis *along = &w->product->axis[w->product->axes - 1], *down = along - 1;
    int64_t inputs = w->product->inputs, tap = row / inputs, plane = tap / along->taps / down->taps;
    tap_place x = place_of(&w->x, along, tap % along->taps), y = place_of(&w->y, down, tap / along->taps % down->taps);
    tap_place z = w->z.points > 1 ? (tap_place){0, plane} : (tap_place){plane, 0};
    int64_t summed = (z.summed * lt_summed_taps(&w->y, down) + y.summed) * lt_summed_taps(&w->x, along) + x.summed;
    for (int64_t line = 0; line < r->z.points * r->y.points; line++) {
        int64_t k = line / r->y.points, i = line % r->y.points;
        for (int64_t j = 0; j < r->x.points; j++) {
            float factor = r->z.factors[k][z.tap] * r->y.factors[i][y.tap] * r->x.factors[j][x.tap];
            int64_t first = ((k * w->y.points + i) * w->x.points + j) * w->depth + summed * inputs + row % inputs;
            if (factor != 0)
                r->kernels->add_rows(to, packed_rows(r, panel, first, count), factor, count);
        }
    }
}

static void scale_columns(const lt_winograd *w, const float *panel, float *to, int64_t rows) {
    float scales[LT_PANEL];
    lt_column_scales(&(lt_panels){.data = panel, .columns = LT_PANEL}, w->points * w->depth, scales);
    for (int64_t row = 0; row < rows; row++)
        for (int column = 0; column < LT_PANEL; column++)
            to[row * LT_PANEL + column] *= scales[column];
}

static void restore_panel(const restorer *r, const float *panel, const lt_panel_rows *rows, float *to) {
    const lt_product *product = r->winograd->product;
    memset(to, 0, (size_t)(rows->count + 1) * LT_PANEL * sizeof(float));
    for (int64_t done = 0, count; done < rows->count; done += count) {
        count = lt_min(rows->count - done, product->inputs - (rows->first + done) % product->inputs);
        restore_tap(r, panel, rows->first + done, count, to + done * LT_PANEL);
    }
    if (product->weight_type != LT_F32)
        scale_columns(r->winograd, panel, to, rows->count);
}

lt_panels lt_restore_filters(const lt_winograd *winograd, lt_isa isa, const lt_panels *packed, int64_t column,
                             const lt_panel_rows *rows, float *scratch) {
    int64_t in_panel = column % LT_PANEL, panels = lt_ceil_div(packed->columns, LT_PANEL);
    int64_t stride = lt_widened_floats(rows->count, LT_PANEL);
    restorer r = {winograd, isa, LT_TABLE_FOR(lt_winograd_kernels, isa), .spare = scratch + panels * stride};
    invert(r.kernels, &winograd->z, &r.z);
    invert(r.kernels, &winograd->y, &r.y);
    invert(r.kernels, &winograd->x, &r.x);
    for (int64_t panel = 0; panel < panels; panel++)
        restore_panel(&r, packed->data - in_panel + panel * packed->stride, rows, scratch + panel * stride);
    return (lt_panels){.data = scratch + in_panel, .stride = stride, .columns = packed->columns};
}

#include "backends/cpu/conv/winograd/transform.h"

/* The number of pieces into which a form cuts a filter, or 0 if it cannot serve that filter. `taps` are those of one
 * phase of the stride. */
static int64_t pieces_for(const lt_winograd_axis *form, const lt_product_axis *axis, int64_t taps, bool long_filters) {
    if (!long_filters)
        return taps == form->taps && form->points <= LT_MAX_PLANAR_POINTS;
    if (taps <= form->taps || axis->stride > 1 || form->taps < form->outputs)
        return taps == form->taps;
    return 1 + lt_ceil_div(taps - form->taps, form->outputs);
}

static bool choose_axis(const lt_product_axis *axis, int64_t most_outputs, bool long_filters,
                        lt_winograd_axis *chosen) {
#define DESCRIBE_FORM(m, r) {LT_FORM_##m##_##r, m, r, m + r - 1, 1},
    static const lt_winograd_axis forms[] = {LT_WINOGRAD_FORMS(DESCRIBE_FORM)};
    *chosen = forms[LT_FORM_1_1];
    int64_t taps = axis->stride == 1 ? axis->taps : axis->dilation == 1 ? lt_ceil_div(axis->taps, axis->stride) : 0;
    if (most_outputs == 1 || taps < 2)
        return most_outputs == 1;
    for (const lt_winograd_axis *form = forms + LT_FORM_1_1 + 1; form < forms + LT_FORM_COUNT; form++) {
        int64_t pieces = form->outputs <= most_outputs ? pieces_for(form, axis, taps, long_filters) : 0;
        bool saves = pieces * form->points * chosen->outputs < chosen->pieces * chosen->points * form->outputs;
        if (pieces > 0 && (saves || chosen->outputs == 1)) {
            *chosen = *form;
            chosen->pieces = pieces;
        }
    }
    return chosen->outputs > 1;
}

/* With fewer channels, a third transform would cost more than it saves. */
static bool has_planes(const lt_product *product) {
    return product->axes == 4 && product->axis[1].taps == 3 && product->axis[1].stride == 1 &&
           product->inputs >= LT_PANEL;
}

bool lt_winograd_choose(const lt_product *product, lt_tile_limits limits, lt_winograd *winograd) {
    int x = product->axes - 1;
    if (product->axis[x].taps == 1 && limits.rows > 1) /* The filter is a column, and so are its tiles. */
        limits.columns = 1;
    if (product->groups > 1 || product->inputs == 0 || (limits.planes > 1 && !has_planes(product)) ||
        !choose_axis(&product->axis[x], limits.columns, limits.long_filters, &winograd->x) ||
        !choose_axis(&product->axis[x - 1], limits.rows, false, &winograd->y))
        return false;
    choose_axis(&product->axis[1], limits.planes, false, &winograd->z);
    winograd->product = product;
    winograd->points = winograd->z.points * lt_planar_points(winograd);
    winograd->depth = product->inputs * lt_summed_taps(&winograd->x, &product->axis[x]) *
                      lt_summed_taps(&winograd->y, &product->axis[x - 1]);
    for (int axis = 0; axis < x - 1 && limits.planes == 1; axis++)
        winograd->depth *= product->axis[axis].taps;
    return true;
}

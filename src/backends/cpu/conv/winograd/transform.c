#include "backends/cpu/conv/winograd/transform.h"

static bool choose_axis(const lt_product_axis *axis, int64_t most_outputs, lt_winograd_axis *chosen) {
#define DESCRIBE_FORM(m, r) {LT_FORM_##m##_##r, m, r, m + r - 1},
    static const lt_winograd_axis forms[] = {LT_WINOGRAD_FORMS(DESCRIBE_FORM)};
    *chosen = forms[LT_FORM_1_1];
    int64_t taps = axis->stride == 1 ? axis->taps : axis->dilation == 1 ? lt_ceil_div(axis->taps, axis->stride) : 0;
    for (int i = 0; i < LT_FORM_COUNT; i++)
        if (forms[i].taps == taps && forms[i].outputs <= most_outputs && forms[i].outputs > chosen->outputs)
            *chosen = forms[i];
    return chosen->outputs > 1 || most_outputs == 1;
}

bool lt_winograd_choose(const lt_product *product, int64_t most_rows, int64_t most_columns, lt_winograd *winograd) {
    int x = product->axes - 1;
    if (product->groups > 1 || product->inputs == 0 || !choose_axis(&product->axis[x], most_columns, &winograd->x) ||
        !choose_axis(&product->axis[x - 1], most_rows, &winograd->y))
        return false;
    winograd->product = product;
    winograd->points = winograd->y.points * winograd->x.points;
    winograd->depth = product->inputs * product->axis[x].stride * lt_summed_taps(&winograd->y, &product->axis[x - 1]);
    for (int axis = 0; axis < x - 1; axis++)
        winograd->depth *= product->axis[axis].taps;
    return true;
}

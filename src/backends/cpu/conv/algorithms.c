#include "backends/cpu/conv/algorithms.h"

/* For a 3x3 filter, the Winograd algorithms do 4, 2.25, 2, 4.5 and 2.25 times fewer multiplications than the direct
 * one, and their weights are 4, 1.8, 2, 5.3 and 2.7 times as large. The tiles of one row also serve one-dimensional
 * filters. Tiles of 6x6 would have several times the rounding error. For a 3x3x3 filter, 2x4x4 does 6 times fewer
 * multiplications, with weights 5.3 times as large. */
const char *const lt_conv_algorithms[LT_CONV_ALGORITHMS + 1] = {
    [LT_CONV_DIRECT] = "direct",
    [LT_CONV_WINOGRAD] = "winograd4x4",
    [LT_CONV_WINOGRAD_SMALL] = "winograd2x2",
    [LT_CONV_WINOGRAD_ROWS] = "winograd1x4",
    [LT_CONV_WINOGRAD_LARGE] = "winograd4x6",
    [LT_CONV_WINOGRAD_LONG] = "winograd1x6",
    [LT_CONV_WINOGRAD_VOLUME] = "winograd2x4x4",
};

bool lt_conv_winograd(const lt_product *product, int algorithm, lt_winograd *winograd) {
    static const lt_tile_limits limits[LT_CONV_ALGORITHMS] = {
        [LT_CONV_WINOGRAD] = {1, 4, 4, false},      [LT_CONV_WINOGRAD_SMALL] = {1, 2, 2, false},
        [LT_CONV_WINOGRAD_ROWS] = {1, 1, 4, false}, [LT_CONV_WINOGRAD_LARGE] = {1, 4, 6, false},
        [LT_CONV_WINOGRAD_LONG] = {1, 1, 6, true},  [LT_CONV_WINOGRAD_VOLUME] = {2, 4, 4, false}};
    if (!lt_winograd_choose(product, limits[algorithm], winograd))
        return false;
    /* The wider algorithms do not repeat what a narrower one does. */
    const lt_winograd_axis *x = &winograd->x;
    return limits[algorithm].columns <= 4 || x->outputs > 4 || x->pieces > 1 || x->points > LT_MAX_PLANAR_POINTS;
}

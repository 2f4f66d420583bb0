#include "backends/cpu/conv/algorithms.h"

/* For a 3x3 filter, the Winograd algorithms do 4, 2.25, 2 and 4.5 times fewer multiplications than the direct one, and
 * their weights are 4, 1.8, 2 and 5.3 times as large. The 1x4 tile works on one row at a time, so it also serves
 * one-dimensional filters. Tiles of 6x6 would have several times the rounding error. */
const char *const lt_conv_algorithms[LT_CONV_ALGORITHMS + 1] = {
    [LT_CONV_DIRECT] = "direct",
    [LT_CONV_WINOGRAD] = "winograd4x4",
    [LT_CONV_WINOGRAD_SMALL] = "winograd2x2",
    [LT_CONV_WINOGRAD_ROWS] = "winograd1x4",
    [LT_CONV_WINOGRAD_LARGE] = "winograd4x6",
};

bool lt_conv_winograd(const lt_product *product, int algorithm, lt_winograd *winograd) {
    static const int64_t most[LT_CONV_ALGORITHMS][2] = {[LT_CONV_WINOGRAD] = {4, 4},
                                                        [LT_CONV_WINOGRAD_SMALL] = {2, 2},
                                                        [LT_CONV_WINOGRAD_ROWS] = {1, 4},
                                                        [LT_CONV_WINOGRAD_LARGE] = {4, 6}};
    return lt_winograd_choose(product, most[algorithm][0], most[algorithm][1], winograd) &&
           (algorithm != LT_CONV_WINOGRAD_LARGE || winograd->x.outputs > 4);
}

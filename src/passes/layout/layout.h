/* Layout propagation: chooses the order in which each tensor's elements lie in memory, so that few transposes remain.
 *
 * A lowered graph has the model's own order of axes, with a transpose to channels-last before each convolution and a
 * transpose back after it. This pass makes the nodes between two convolutions run channels-last too:
 *
 *   conv -> transpose -> relu -> pool -> transpose -> conv    becomes    conv -> relu -> pool -> conv
 *
 * The graph's inputs and outputs keep their shapes and stay row-major. */
#ifndef LT_PASSES_LAYOUT_LAYOUT_H
#define LT_PASSES_LAYOUT_LAYOUT_H

#include "passes/rewrite.h"

void lt_choose_layouts(lt_rewrite *rewrite);

#endif

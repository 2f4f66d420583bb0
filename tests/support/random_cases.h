/* Random attributes for primitives, shared by the tests of their results and of their gradients. */
#ifndef LT_TESTS_RANDOM_CASES_H
#define LT_TESTS_RANDOM_CASES_H

#include "ops/copy/copy.h"
#include "ops/window/pool.h"
#include "ops/window/resample.h"
#include "support/literals.h"

/* Returns `shape` with size 1 on some random axes, but never on the axis `except`. */
lt_shape partly_broadcast(rng *random, lt_shape shape, int except, double chance);

/* Returns a window over an input of this size. The last output's window may reach past the padding. */
lt_window window_over(int64_t size, int64_t taps, int64_t stride, int64_t dilation, int64_t pad);
lt_pool_attrs random_pool(rng *random, const lt_shape *shape, lt_pooling pooling);

lt_resample_axis half_pixel(int64_t from, int64_t to);
lt_resample_attrs random_resample(rng *random, const lt_shape *shape);

/* Returns a slice with any border that the shape allows, and a fill value of zero. */
lt_slice_attrs random_slice(rng *random, const lt_shape *shape, int64_t longest);

/* Returns a RoI align of up to a dozen boxes, some of which lie outside the features. */
lt_node *random_roi_align(lt_graph *graph, rng *random, lt_node *features, bool maximum);

#endif

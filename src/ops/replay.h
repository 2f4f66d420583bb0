/* What each primitive tells a replayer. The bounds on temporaries are those of python/lowtide/torch/replay, whose tests
 * hold every step to them. Primitives whose sizes depend on the data have none. */
#ifndef LT_OPS_REPLAY_H
#define LT_OPS_REPLAY_H

#include "graph/replay.h"
#include "kernels/functions.h"

struct lt_separable;

/* replay_products.c */
extern const lt_replay lt_replay_pack_filters, lt_replay_conv, lt_replay_filter_gradient, lt_replay_matmul;

/* replay_windows.c */
extern const lt_replay lt_replay_pool, lt_replay_max_pool_gradient, lt_replay_roi_align, lt_replay_roi_gradient;

/* Describes a filter as tables: for each axis, each output's first tap, and the weights from there on. */
void lt_describe_taps(const struct lt_separable *filter, const lt_node *node, lt_describer *to);

/* Of a primitive that changes one axis after the other. */
int64_t lt_axiswise_temporaries(const lt_node *node, const lt_region *region);

/* replay.c */
extern const lt_replay lt_replay_map, lt_replay_reduce, lt_replay_random, lt_replay_iota;
extern const lt_replay lt_replay_transpose, lt_replay_slice, lt_replay_unslice, lt_replay_reshape, lt_replay_concat;
extern const lt_replay lt_replay_gather, lt_replay_scatter, lt_replay_top_indices, lt_replay_cumulative_sum;

const char *lt_function_name(lt_function function);

/* The elements of an input that a region reads, and those of the output that it goes into. */
int64_t lt_needed_elements(const lt_node *node, const lt_region *region, int input);
int64_t lt_result_elements(const lt_node *node, const lt_region *region);

#endif

"""The table of primitives. Each function takes a step and the needed box of each operand, and computes the step's box.

A function never changes an operand, and may return a view of one. Its temporaries must stay within the bounds that the
library's script backend gives the planner.
"""

from collections.abc import Callable

from torch import Tensor

from . import attention, copies, elementwise, indices, products, recurrent, reductions, windows

PRIMITIVES: dict[str, Callable[..., Tensor | None]] = {
    "map": elementwise.expression,
    "random": elementwise.random,
    "reduce": reductions.reduce,
    "pack_filters": products.pack_filters,
    "conv": products.conv,
    "filter_gradient": products.filter_gradient,
    "pack_matrix": products.pack_matrix,
    "matmul": products.matmul,
    "double_conv": products.double_conv,
    "double_matmul": products.double_matmul,
    "attention": attention.attention,
    "attention_gradient": attention.attention_gradient,
    "recurrent": recurrent.layer,
    "recurrent_gradient": recurrent.gradient,
    "pool": windows.pool,
    "max_pool_gradient": windows.max_pool_gradient,
    "resample": windows.apply_taps,
    "spread": windows.apply_taps,
    "roi_align": windows.roi_align,
    "roi_align_gradient": windows.roi_align_gradient,
    "transpose": copies.transpose,
    "reshape": copies.reshape,
    "concat": copies.concat,
    "slice": copies.slice_,
    "unslice": copies.unslice,
    "iota": indices.iota,
    "range_check": indices.range_check,
    "gather": indices.gather,
    "scatter": indices.scatter,
    "top_indices": indices.top_indices,
    "cumulative_sum": indices.cumulative_sum,
}

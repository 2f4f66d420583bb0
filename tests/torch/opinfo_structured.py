"""Differences, refusals and further samples for indexing, shapes, windows, resampling, norms, losses and products."""

from functools import partial

import torch
import torch.nn.functional as F
from opinfo_difference import Difference
from opinfo_sample import operator
from torchvision.ops import roi_align

_FILTERS = "*interpolate.*linear *interpolate.bicubic *upsample_bilinear* antialiased.*"


def _any_not_finite(tensors):
    return any(not tensor.isfinite().all() for tensor in tensors)


def _beyond_taps_of_weight_zero(mismatch):
    """Where PyTorch has NaN, an infinity or else the result that does not depend on the pixels that are not finite."""
    if mismatch.kind != "values" or not _any_not_finite(mismatch.tensors):
        return False
    (clean,) = mismatch.case([tensor.detach().double().nan_to_num(0, 0, 0) for tensor in mismatch.tensors])
    unaffected = torch.isclose(mismatch.ours.double(), clean, rtol=0, atol=1e-4 if mismatch.ours.itemsize > 2 else 0.1)
    return mismatch.theirs.isnan() & (mismatch.ours.isinf() | unaffected)


def _by_a_level(mismatch):
    levels = 2 if "bicubic" in mismatch.case.name else 1  # its negative weights enlarge the first axis's rounding
    return mismatch.ours.dtype == torch.uint8 and (mismatch.ours.int() - mismatch.theirs.int()).abs() <= levels


def _neither_finite(mismatch):
    return _any_not_finite(mismatch.tensors) and ~(mismatch.ours.isfinite() | mismatch.theirs.isfinite())


def _statistics_at_momentum_zero(mismatch):
    still = mismatch.kind == "tensors" and mismatch.case.sample.kwargs.get("momentum") == 0
    return still and mismatch.theirs.isnan() & (mismatch.ours == mismatch.tensors[mismatch.index])


def _zero_for_nan(mismatch):
    return mismatch.kind == "gradients" and _any_not_finite(mismatch.tensors) and mismatch.theirs.isnan() & (mismatch.ours == 0)


def _scores_not_finite(mismatch):
    return _any_not_finite(mismatch.tensors[:2]) and mismatch.ours.isnan() != mismatch.theirs.isnan()


def _fills_from_the_end(case, tensors):
    return tensors[-1].requires_grad and tensors[1].min() == -1


DIFFERENCES = [
    Difference("taps of weight 0", _FILTERS, _beyond_taps_of_weight_zero),
    Difference("resized bytes", _FILTERS, _by_a_level),
    Difference("infinite operands of a normalisation", "*group_norm *instance_norm *batch_norm *layer_norm", _neither_finite),
    Difference("momentum 0", "*batch_norm *instance_norm", _statistics_at_momentum_zero),
    Difference("scattered products", "scatter_reduce.prod index_reduce.prod", _zero_for_nan),
    Difference("attention scores that are not finite", "*scaled_dot_product_attention", _scores_not_finite),
    Difference("a negative index of `index_fill`", "index_fill", accepts=_fills_from_the_end),
]

_DEPENDS_ON_CONTENTS = "depends on a tensor's contents"
_ONLY_REALS = "must be floating-point, but is int"

PARTLY_REFUSED = {
    **dict.fromkeys(["__getitem__", "tensor_split", "nn.functional.one_hot"], _DEPENDS_ON_CONTENTS),
    **{
        f"nn.functional.{name}{axes}d": _ONLY_REALS
        for name in ("conv", "conv_transpose", "avg_pool", "max_pool")
        for axes in (1, 2, 3)
    },
    "nn.functional.local_response_norm": _ONLY_REALS,
    "narrow": f"{_DEPENDS_ON_CONTENTS}|PendingUnbackedSymbolNotFound",
    "repeat_interleave": f"{_DEPENDS_ON_CONTENTS}|repeat_interleave is not supported",
    "linspace.tensor_overload": "cannot round to integers",
    "logspace.tensor_overload": "cannot round to integers",
    "linalg.matrix_power": "linalg_matrix_power is not supported",  # negative powers
    "signal.windows.kaiser": "i0 is not supported",
    "_upsample_bilinear2d_aa": "_upsample_bilinear2d_aa is not supported",  # with align_corners
}

OPERATORS = []

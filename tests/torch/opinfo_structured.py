"""Differences, refusals and further samples for indexing, shapes, windows, resampling, norms, losses and products."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from opinfo_difference import Difference
from opinfo_sample import operator
from torch.testing._internal.common_dtype import floating_types
from torchvision.ops import deform_conv2d, roi_align

_CONVOLUTIONS = "nn.functional.conv* convolution"
_NORMS = "*group_norm *instance_norm *batch_norm *layer_norm"
_FILTERS = "*interpolate.*linear *interpolate.bicubic *upsample_bilinear* antialiased.*"


def _any_not_finite(tensors):
    return any(not tensor.isfinite().all() for tensor in tensors)


def _level_beyond_int64(mismatch):
    return (mismatch.tensors[0] > 1e17) & (mismatch.kind == "values")


def _beyond_taps_of_weight_zero(mismatch):
    """Where PyTorch has NaN, allows an infinity, or the result that ignores the pixels which are not finite."""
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
    return (
        mismatch.kind == "gradients"
        and _any_not_finite(mismatch.tensors)
        and mismatch.theirs.isnan() & (mismatch.ours == 0)
    )


def _scores_not_finite(mismatch):
    return _any_not_finite(mismatch.tensors[:2]) and mismatch.ours.isnan() != mismatch.theirs.isnan()


def _fills_from_the_end(case, tensors):
    return tensors[-1].requires_grad and tensors[1].min() == -1


def _ends_beyond_the_type(case, tensors):
    try:
        case(tensors)
    except RuntimeError as error:
        return "without overflow" in str(error)
    return False


def _sampled_in_16_bits(mismatch):
    return mismatch.ours.itemsize == 2 and _any_not_finite(mismatch.tensors) and ~mismatch.ours.isfinite()


def _within_roundings(mismatch, term):
    """16-bit layers compute in float32 and round once. In wider types the roundings of a sum add up."""
    limits = torch.finfo(mismatch.case.autocast or mismatch.ours.dtype)
    return (mismatch.ours - mismatch.theirs).abs() <= (2 if limits.bits == 16 else 8) * limits.eps * term


def _cancelled(mismatch):
    """A sum is only as exact as its terms: a triplet's distances, or the products inside a gradient."""
    tensors, name = [tensor.detach().double().abs() for tensor in mismatch.tensors], mismatch.case.name
    if "triplet" in name:
        distances = torch.stack(torch.broadcast_tensors(*tensors)).amax((0, -1))
        distances = distances if distances.shape == mismatch.ours.shape else distances.max()
        return mismatch.kind == "values" and _within_roundings(mismatch, distances)
    term = mismatch.theirs.nan_to_num(0, 0, 0).abs().max()
    if "normalize" in name:  # the incoming gradient over the norm, less nearly as much
        term = term + mismatch.values[0].detach().double().abs().div(tensors[0]).nan_to_num(0, 0, 0) * 2
    if "attention" in name:  # an ordinary key times an ordinary value, however small a saturated softmax makes the sum
        term = term + tensors[1].nanquantile(0.75) * tensors[2].nanquantile(0.75)
    return mismatch.kind == "gradients" and _within_roundings(mismatch, term)


def _overflow_between(mismatch):
    is_half = mismatch.ours.dtype == torch.float16 and not _any_not_finite(mismatch.tensors)
    return is_half and mismatch.ours.isfinite() & ~mismatch.theirs.isfinite()


def _transformed(mismatch):
    """Winograd mixes a filter's taps, so each counts as the largest. An output still sees its own window alone."""
    x, weight, *bias = (tensor.detach().double().abs().nan_to_num(0, 0, 0) for tensor in mismatch.tensors)
    tensors = [tensor.requires_grad_() for tensor in (x, torch.full_like(weight, weight.max()), *bias)]
    values = mismatch.case(tensors)
    if mismatch.kind == "values":
        return _within_roundings(mismatch, values[mismatch.index].detach())
    (terms,) = torch.autograd.grad(sum(value.sum() for value in values), tensors[mismatch.index])
    return _within_roundings(mismatch, terms.max())


def _by_differences(mismatch):
    """PyTorch takes a Euclidean distance from a matrix product, and finds the largest gap by subtracting it."""
    largest_gap = mismatch.case.sample.args[1:2] == (math.inf,) and mismatch.kind == "gradients"
    has_infinity = any(tensor.isinf().any() for tensor in mismatch.tensors)
    return (largest_gap and has_infinity) or (_any_not_finite(mismatch.tensors) and mismatch.theirs.isnan())


def _times_padding(mismatch):
    """A weight meets the padding, and a transposed convolution's input also meets it in the weight's gradient."""
    of_weight = "transpose" in mismatch.case.name and (mismatch.kind, mismatch.index) == ("gradients", 1)
    return _any_not_finite([mismatch.tensors[0 if of_weight else 1]]) and mismatch.theirs.isnan()


def _negative_target(mismatch):
    is_target = (mismatch.kind, mismatch.index) == ("gradients", 1)
    return is_target and (mismatch.tensors[1] < 0) & mismatch.ours.isnan() & (mismatch.theirs == 0)


def _scale_in_float32(mismatch):
    has_factor = mismatch.ours.dtype == torch.float64 and mismatch.case.sample.kwargs.get("scales_h") is not None
    largest = mismatch.theirs.nan_to_num(0, 0, 0).abs().max()
    return has_factor and (mismatch.ours - mismatch.theirs).abs() <= 1e-5 * largest


DIFFERENCES = [
    Difference("A scale factor in float64", "_upsample_bilinear2d_aa", _scale_in_float32),
    Difference("Taps of weight 0", _FILTERS, _beyond_taps_of_weight_zero),
    Difference("Padding times infinity", _CONVOLUTIONS, _times_padding),
    Difference("Resized bytes", _FILTERS, _by_a_level),
    Difference("Infinite or NaN norms and samples", f"{_NORMS} *grid_sample* roi_align.*", _neither_finite),
    Difference("Sampling in 16 bits", "*grid_sample*", _sampled_in_16_bits),
    Difference("Fake quantisation of huge values", "fake_quantize", _level_beyond_int64),
    Difference("Momentum 0", "*batch_norm *instance_norm", _statistics_at_momentum_zero),
    Difference("Gradients of 0 times NaN", "*_reduce.prod *grid_sample*", _zero_for_nan),
    Difference("Attention scores that are not finite", "*scaled_dot_product_attention", _scores_not_finite),
    Difference("Weights of very different sizes", _CONVOLUTIONS, _transformed),
    Difference("Sums that cancel", "*grid_sample* *attention *.normalize *triplet_margin*", _cancelled),
    Difference("Overflow inside a float16 layer", "*.normalize *.cosine_* *triplet_margin*", _overflow_between),
    Difference("`cdist` of points that are not finite", "cdist", _by_differences),
    Difference("`kl_div` of a negative target", "*.kl_div", _negative_target),
    Difference("A negative index of `index_fill`", "index_fill", accepts=_fills_from_the_end),
    Difference("Ends beyond the type", "l*space.tensor_overload", accepts=_ends_beyond_the_type),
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
    **dict.fromkeys(["gather", "take", "index_select", "cat"], "resizes an input|is changed in place"),  # with out=
    **dict.fromkeys(["nn.functional.batch_norm", "nn.functional.instance_norm"], "weights are float32"),
    "narrow": f"{_DEPENDS_ON_CONTENTS}|PendingUnbackedSymbolNotFound",
    "repeat_interleave": f"{_DEPENDS_ON_CONTENTS}|repeat_interleave is not supported",
    "linspace.tensor_overload": "cannot round to integers",
    "logspace.tensor_overload": "cannot round to integers",
    "linalg.matrix_power": "linalg_matrix_power is not supported",  # negative powers
    "signal.windows.kaiser": "i0 is not supported",
    "_upsample_bilinear2d_aa": "_upsample_bilinear2d_aa is not supported",  # with align_corners
}

aten = torch.ops.aten
_LINE, _IMAGE, _VOLUME = (2, 4, 7), (2, 4, 6, 5), (1, 2, 4, 5, 3)
_SHAPES = {1: _LINE, 2: _IMAGE, 3: _VOLUME}


def _aliases(x):
    """Calls the aliases under which a few operators also reach the table."""
    y = x.clone()
    return (
        aten._unsafe_view(y, [-1]), aten._reshape_alias(y, [12], [1]), x.view(x.dtype), aten.alias(x), x.adjoint(),
        x.swapaxes(0, 1), x.swapdims(0, 1), torch.concat([x, x]), torch.concatenate([x, x], 1), x.type_as(x.double()),
        *x.unsafe_split_with_sizes([1, 2]), aten.lift_fresh(y), aten.lift_fresh_copy(x.detach()),
        (x.detach() * 2).requires_grad_().detach(), torch.ops.prims.convert_element_type(x.detach(), torch.float64),
    )  # fmt: skip


def _windows(x):
    names = ("hann", "hamming", "blackman", "bartlett", "kaiser")
    return [x * getattr(torch, f"{name}_window")(len(x), dtype=x.dtype) for name in names]


def _at_indices(x):
    rows = torch.tensor([2, -3])
    return aten._unsafe_index(x, [rows]), aten._unsafe_index_put(x, [rows], x[:2])


def _convolutions(x, weight):
    options = (None, [2], [1], [1], False, [0], 1)
    return aten.convolution(x, weight, *options), aten._convolution(x, weight, *options, False, False, False, False)


def _pads(axes, x):
    return [getattr(aten, f"{kind}_pad{axes}d")(x, [2, 1] * axes) for kind in ("reflection", "replication")]


def _likelihoods(x):
    labels = torch.arange(60).view(2, 6, 5) % 4
    return aten.nll_loss2d(x, labels, None, 1, 2), aten.nll_loss(x[..., 0, 0], labels[:, 0, 0])


def _boxes(aligned, x):
    boxes = torch.tensor([[0, 0.5, 1, 7, 9], [1, -3, 2, 4.25, 14], [1, 2, 2, 2, 2]], dtype=x.dtype)
    return roi_align(x, boxes, (3, 2), 0.5, 2 if aligned else -1, aligned)


def _deformed(x, weight, bias):
    """The offsets are fixed, since the result jumps where rounding moves a tap across a pixel."""
    offsets = torch.linspace(-2.3, 2.6, 2 * 8 * 3 * 4, dtype=x.dtype).view(2, 8, 3, 4)
    return deform_conv2d(x, offsets, weight, bias, mask=offsets[:, :4].cos())


def _warp(shape, corners, theta):
    return F.affine_grid(theta, shape, corners)


def _fake_quantised(x):
    scales, zero_points = torch.tensor([0.1, 0.2, 0.3]), torch.tensor([0, 3, 9], dtype=torch.int32)
    return (
        torch.fake_quantize_per_tensor_affine(x, 0.7, 3, 0, 15),
        torch.fake_quantize_per_tensor_affine(x, scales[1], zero_points[2], 0, 15),
        torch.fake_quantize_per_channel_affine(x, scales, zero_points, 0, 0, 15),
    )


_WIDE = floating_types()

OPERATORS = [
    operator("aliases", _aliases, (3, 4)),
    operator("max_norm", lambda x: F.embedding(torch.tensor([2, 0, 2]), x * 1, max_norm=9.0), (4, 3)),
    operator("windows", _windows, (8,)),
    operator("unchecked_indices", _at_indices, (3, 4)),
    operator("convolution", _convolutions, _LINE, (3, 4, 3)),
    *(operator(f"pads.{axes}d", partial(_pads, axes), shape) for axes, shape in _SHAPES.items()),
    operator("adaptive_avg_pool.2d", lambda x: aten._adaptive_avg_pool2d(x, [4, 3]), _IMAGE),
    operator("adaptive_avg_pool.3d", lambda x: aten._adaptive_avg_pool3d(x, [3, 2, 2]), _VOLUME),
    operator("global_max_pool", partial(F.adaptive_max_pool2d, output_size=1), (1, 2, 26, 25)),
    operator("fold", partial(F.fold, output_size=(4, 5), kernel_size=2, padding=1, stride=(2, 1)), (2, 8, 18)),
    operator("native_channel_shuffle", partial(torch.native_channel_shuffle, groups=2), _IMAGE),
    operator(
        "antialiased.bicubic", partial(F.interpolate, size=(3, 8), mode="bicubic", antialias=True), _IMAGE, dtypes=_WIDE
    ),
    *(operator(f"affine_grid.2d_{corners}", partial(_warp, _IMAGE, corners), (2, 2, 3)) for corners in (False, True)),
    *(operator(f"affine_grid.3d_{corners}", partial(_warp, _VOLUME, corners), (1, 3, 4)) for corners in (False, True)),
    *(operator(f"roi_align.{aligned}", partial(_boxes, aligned), _IMAGE, dtypes=_WIDE) for aligned in (False, True)),
    operator("deform_conv2d", _deformed, (2, 2, 4, 5), (3, 2, 2, 2), (3,), dtypes=_WIDE),
    operator("fake_quantize", _fake_quantised, (3, 9), dtypes=(torch.float32,)),
    operator("likelihoods", _likelihoods, _IMAGE),
    *(
        operator(f"weight_norm.{dim}", partial(torch._weight_norm, dim=dim), _LINE, shape)
        for dim, shape in [(0, (2, 1, 1)), (1, (1, 4, 1))]
    ),
    operator("norm_except_dim", lambda x: [torch.norm_except_dim(x, 2, dim) for dim in (-1, 0, 2)], _LINE),
]

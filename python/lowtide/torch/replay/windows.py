"""Pooling, resampling and RoI align, with their gradients."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from lowtide.errors import DataError

from .steps import Box, Node, Step, crop, extent, padded_to, place, replaced

# ---- Pooling ----


class _Window(NamedTuple):
    axis: int
    taps: int
    stride: int
    dilation: int
    pad: int
    pad_after: int

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def covers(self, outputs: range) -> range:
        return range(outputs[0] * self.stride - self.pad, outputs[-1] * self.stride - self.pad + self.span)

    def taps_of(self, x: Tensor, axis: int) -> Tensor:
        """A view with each window's taps along a new last axis."""
        return x.unfold(axis, self.span, self.stride)[..., :: self.dilation]


def _windows(node: Node) -> list[_Window]:
    axes = node.per_axis("taps", "strides", "dilations", "pads", "pads_after")
    return [_Window(axis, *numbers) for axis, numbers in enumerate(axes) if numbers[0]]


def _covered(windows: list[_Window], outputs: Box) -> Box:
    for window in windows:
        outputs = replaced(outputs, window.axis, window.covers(outputs[window.axis]))
    return outputs


def _divisors(step: Step, window: _Window, like: Tensor) -> Tensor | int:
    """How many taps of each window count towards its mean."""
    size, covered = step.node.inputs[0].shape[window.axis], window.covers(step.region[window.axis])
    counted = range(size) if step.node.one("pooling") == "mean" else range(-window.pad, size + window.pad_after)
    if covered[0] in counted and covered[-1] in counted:
        return window.taps
    ones = like.new_ones(()).expand(len(counted))
    counts = window.taps_of(padded_to(ones, (counted,), (covered,), 0), 0).sum(-1).clamp_(min=1)
    return counts.view(-1, *(1,) * (like.dim() - window.axis - 1))


def pool(step: Step, x: Tensor) -> Tensor:
    pooling, windows = step.node.one("pooling"), _windows(step.node)
    x = padded_to(x, step.need(0), _covered(windows, step.region), -math.inf if pooling == "max" else 0)
    for window in windows:
        x = (torch.amax if pooling == "max" else torch.sum)(window.taps_of(x, window.axis), -1)
        if pooling.startswith("mean"):
            x.div_(_divisors(step, window, x))
    return x


def max_pool_gradient(step: Step, x: Tensor, gradient: Tensor) -> Tensor:
    windows = _windows(step.node)
    if len(windows) > 3:
        raise DataError("a maximum over windows of more than three axes has no gradient on a GPU")
    if 0 in x.shape:
        return x.new_zeros(step.target.shape)
    covered = _covered(windows, step.need(1))
    pooled = [window.axis for window in windows]
    last = list(range(x.dim() - len(pooled), x.dim()))
    shape = [size for axis, size in enumerate(extent(covered)) if axis not in pooled]
    shape += [len(covered[axis]) for axis in pooled]

    # The padding must never be the maximum, so an input of minus infinity is raised to the least finite number.
    images = x.new_full(shape, -math.inf)
    inside = place(images.movedim(last, pooled), covered, x, step.need(0))
    crop(inside, covered, step.need(0)).clamp_(min=torch.finfo(x.dtype).min)

    ones = [1] * max(2 - len(windows), 0)  # PyTorch has the operators for two and three axes
    taps, strides, dilations = (ones + [window[member] for window in windows] for member in (1, 2, 3))
    arguments = (taps, strides, [0] * len(taps), dilations, False)
    name, images = f"max_pool{len(taps)}d_with_indices", images.view(1, -1, *ones, *(shape[axis] for axis in last))
    places = getattr(torch.ops.aten, name)(images, *arguments)[1]
    grad_outputs = gradient.movedim(pooled, last).contiguous().view(places.shape)
    shares = getattr(torch.ops.aten, f"{name}_backward")(grad_outputs, images, *arguments, places)
    return padded_to(shares.reshape(shape).movedim(last, pooled), covered, step.region, 0)


# ---- Resampling ----


def _along_axis(x: Tensor, axis: int, firsts: Tensor, weights: Tensor | None, may_lack_taps: bool) -> Tensor:
    """Resamples one axis. Taps that pad the table have weight 0, and reread the first tap to meet no other NaN."""

    def tap(indices: Tensor) -> Tensor:
        return x.index_select(axis, indices.clamp(0, x.shape[axis] - 1))

    if weights is None:
        return tap(firsts)
    along_axis = (..., *(None,) * (x.dim() - axis - 1))
    total = tap(firsts).mul_(weights[:, 0][along_axis])
    for number, factor in enumerate(weights.unbind(1)[1:], 1):
        total.addcmul_(tap(firsts.add(factor != 0, alpha=number)), factor[along_axis])
    return total.masked_fill_(~weights.any(1)[along_axis], 0) if may_lack_taps else total


def apply_taps(step: Step, x: Tensor) -> Tensor:
    """Resampling, or its transpose. For each axis, one table has each output's first tap, and another its weights."""
    node, rows, cells = step.node, 0, 0
    if "taps" not in node.attributes:
        raise DataError("a resize that extrapolates, or whose filter has thousands of taps, cannot run on a GPU")
    if 0 in x.shape:
        return x.new_zeros(step.target.shape)
    for axis, (taps, span) in enumerate(zip(node.attributes["taps"], step.region, strict=True)):
        if not taps:
            continue
        firsts = node.tables["firsts"].narrow(0, rows + span.start, len(span)) - step.need(0)[axis].start
        weights = node.tables["weights"].narrow(0, cells + span.start * taps, len(span) * taps).view(-1, taps)
        x = _along_axis(x, axis, firsts, weights if node.one("weighs") else None, node.primitive == "spread")
        rows, cells = rows + node.shape[axis], cells + node.shape[axis] * taps
    return x


# ---- RoI align, with the operators that the module itself has from torchvision ----


def _roi_operands(node: Node, x: Tensor, boxes: Tensor, owners: Tensor) -> tuple[object, ...]:
    if node.one("maximum"):
        raise DataError("RoI align runs on a GPU in the mode 'avg' only")
    owned = torch.cat([owners.to(boxes.dtype).unsqueeze(1), boxes], 1)
    return x.movedim(-1, 1).contiguous(), owned, node.one("scale"), *node.attributes["bins"]


def _roi_sampling(node: Node) -> tuple[int, bool]:
    return node.one("samples"), bool(node.one("half_pixel"))


def roi_align(step: Step, features: Tensor, boxes: Tensor, owners: Tensor) -> Tensor:
    node, (chosen, _, _, channels) = step.node, step.region
    bins = torch.ops.torchvision.roi_align(*_roi_operands(node, features, boxes, owners), *_roi_sampling(node))
    return crop(bins.movedim(1, -1), (chosen, *map(range, node.shape[1:3]), channels), step.region)


def roi_align_gradient(step: Step, gradient: Tensor, boxes: Tensor, owners: Tensor) -> Tensor:
    node, channels = step.node, step.region[-1]
    samples, *sizes = node.shape[:3]
    operands = (*_roi_operands(node, gradient, boxes, owners), samples, len(channels), *sizes, *_roi_sampling(node))
    features = torch.ops.torchvision._roi_align_backward(*operands)
    return crop(features.movedim(1, -1), (*map(range, node.shape[:3]), channels), step.region)

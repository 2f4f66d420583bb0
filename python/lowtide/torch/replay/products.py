"""Convolutions and matrix products. lowtide has channels last, so PyTorch gets permuted views in channels-last format.

The factors come in the type that was asked for, and PyTorch returns a step's sums in it. Only a filter's gradient sums
over several steps, and the player adds those in its float32 buffer.

Packed weights are panels of a few output channels, each of shape [taps..., inputs]. A "series" is a run of output
channels that is packed on its own, so each series starts a new panel.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .elementwise import FUNCTIONS
from .steps import Box, Node, Step, padded_to


class _Run(NamedTuple):
    """The channels `members` of each of `groups` neighbouring groups, which one grouped convolution can compute."""

    group: int
    groups: int
    members: range
    offset: int  # the position of the run's first channel in the span that it was cut from

    @property
    def length(self) -> int:
        return self.groups * len(self.members)


def _runs(span: range, size: int) -> Iterator[_Run]:
    """Cuts a span of channels into at most three runs: the end of a group, whole groups, and the start of a group."""
    at = span.start
    while at < span.stop:
        group, member = divmod(at, size)
        whole = 0 if member else (span.stop - at) // size
        run = _Run(group, max(whole, 1), range(member, min(size, span.stop - group * size)), at - span.start)
        yield run
        at += run.length


def _joined(parts: list[Tensor], axis: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, axis)


def _epilogue(step: Step, sums: Tensor, addends: tuple[Tensor, ...]) -> Tensor:
    """Applies a product's epilogue: adds the bias and the residual, and then takes the activation."""
    attributes, sums = step.node.attributes, sums.to(step.node.dtype)
    for addend in addends:
        sums.add_(addend)
    if "function" in attributes:
        sums = FUNCTIONS[step.node.one("function")](sums)
    if "gain" in attributes:
        sums.mul_(step.node.one("gain")).add_(step.node.one("offset"))
    if "slope" in attributes:
        F.leaky_relu_(sums, step.node.one("slope"))
    if "limits" in attributes:
        largest = torch.finfo(sums.dtype).max  # PyTorch refuses a limit that the type cannot hold
        sums.clamp_(*(limit if abs(limit) <= largest else limit * math.inf for limit in attributes["limits"]))
    return sums


# ---- Convolutions ----


class _Geometry:
    """The window and padding of one step, on at least two axes, since PyTorch has no channels-last format for fewer."""

    def __init__(self, node: Node, outputs: Box, need: Box) -> None:
        taps, strides, dilations, pads = (node.attributes[name] for name in ("taps", "strides", "dilations", "pads"))
        self._have, self._want = need[1:-1], []
        self._added = max(2 - len(taps), 0)
        padding = []
        for axis, have in enumerate(self._have):
            span, stride = outputs[axis + 1], strides[axis]
            start = span[0] * stride - pads[axis]
            stop = span[-1] * stride - pads[axis] + (taps[axis] - 1) * dilations[axis] + 1
            before, after = (have.start - start, stop - have.stop) if all(need) else (0, 0)
            # PyTorch pads both ends alike, and ignores what no window reaches. The rest of the padding takes a copy.
            padding.append(before if 0 <= before - after < stride else min(before, after))
            self._want.append(have if padding[-1] > after else range(start + padding[-1], stop - padding[-1]))
        self.taps = [1] * self._added + taps
        self.arguments = ([1] * self._added + strides, [0] * self._added + padding, [1] * self._added + dilations)

    def window(self, x: Tensor) -> Tensor:
        """Pads `x`, of shape [samples, spatial..., channels...], and lays it out for PyTorch's convolution."""
        samples, *channels = (range(size) for size in (x.shape[0], *x.shape[len(self._have) + 1 :]))
        x = padded_to(x, (samples, *self._have, *channels), (samples, *self._want, *channels), 0)
        return self.to_torch(x.contiguous().flatten(len(self._have) + 1))

    def to_torch(self, x: Tensor) -> Tensor:
        return x.unflatten(0, (-1, *(1,) * self._added)).movedim(-1, 1) if self._added else x.movedim(-1, 1)

    def from_torch(self, x: Tensor) -> Tensor:
        return x.movedim(1, -1).flatten(0, self._added)


def pack_filters(step: Step, weights: Tensor) -> Tensor:
    series, panel = step.node.one("series"), step.node.block[0]
    packed, done = weights.new_empty(step.target.shape), 0
    for run in _runs(step.region[0], -(-series // panel)):
        channels = min(run.members.stop * panel, series) - run.members.start * panel
        rows = packed.narrow(0, run.offset, run.length).view(run.groups, -1, *step.node.block[1:])
        filters = weights.narrow(0, done, run.groups * channels).movedim(1, -1)
        rows.narrow(1, 0, channels).copy_(filters.unflatten(0, (run.groups, channels)))
        done += run.groups * channels
    return packed


def _filters(step: Step, packed: Tensor, first: int, run: _Run) -> Tensor:
    """The filters of a run whose first output channel is `first`, out of the packed weights."""
    pack = step.node.inputs[1]
    series, panel = pack.one("series"), pack.block[0]
    padded = -(-series // panel) * panel
    rows, start = packed.flatten(0, 1), first // series * padded + first % series - step.need(1)[0].start * panel
    if run.length <= series:
        return rows.narrow(0, start, run.length)
    return rows.narrow(0, start, run.groups * padded).unflatten(0, (run.groups, padded))[:, :series].flatten(0, 1)


def _convolve(step: Step, x: Tensor, filters_of: Callable[[_Run], Tensor]) -> Tensor:
    """Convolves `x` with the geometry of the step's node. `filters_of` gives a run's filters, channels last."""
    need, groups = step.need(0), step.node.one("groups")
    inputs, outputs = step.node.inputs[0].shape[-1] // groups, step.node.shape[-1] // groups
    geometry = _Geometry(step.node, step.region, need)

    def sums_of(run: _Run) -> Tensor:
        window = geometry.window(x.narrow(-1, run.group * inputs - need[-1].start, run.groups * inputs))
        filters = geometry.to_torch(filters_of(run))
        convolve = F.conv3d if window.dim() == 5 else F.conv2d
        return geometry.from_torch(convolve(window, filters, None, *geometry.arguments, run.groups))

    return _joined([sums_of(run) for run in _runs(step.region[-1], outputs)], -1)


def conv(step: Step, x: Tensor, packed: Tensor, *addends: Tensor) -> Tensor:
    sums = _convolve(step, x, lambda run: _filters(step, packed, step.region[-1][run.offset], run))
    return _epilogue(step, sums, addends)


def double_conv(step: Step, x: Tensor, filters: Tensor) -> Tensor:
    return _convolve(step, x, lambda run: filters.narrow(0, run.offset, run.length))


def filter_gradient(step: Step, x: Tensor, gradient: Tensor) -> Tensor:
    node, need, columns = step.node, step.need(0), step.region[-1]
    if 0 in gradient.shape:
        return x.new_zeros(step.target.shape)
    groups, taps = node.one("groups"), math.prod(node.attributes["taps"])
    inputs, outputs = node.inputs[0].shape[-1] // groups, node.shape[-2] // groups
    channels = range(columns.start // taps, -(-columns.stop // taps))  # the input channels, counted within each group
    geometry = _Geometry(node, step.region, need)

    def sums_of(run: _Run) -> Tensor:
        first = run.group * inputs + channels.start - need[-1].start
        by_group = x.narrow(-1, first, (run.groups - 1) * inputs + len(channels)).unfold(-1, len(channels), inputs)
        grad_outputs = gradient.narrow(-1, run.offset, run.length)
        if x.dim() == 2:
            left = grad_outputs.unflatten(1, (run.groups, -1)).permute(1, 2, 0)
            return torch.bmm(left, by_group.transpose(0, 1)).flatten(0, 1)
        sums = torch.ops.aten.convolution_backward(
            geometry.to_torch(grad_outputs.contiguous()),
            geometry.window(by_group),
            x.new_empty((run.length, *geometry.taps, len(channels))).movedim(-1, 1),  # only its shape and layout count
            None,
            *geometry.arguments,
            False,
            [0] * len(geometry.taps),
            run.groups,
            [False, True, False],
        )[1]
        return sums.flatten(1).narrow(1, columns.start - channels.start * taps, len(columns))

    sums = _joined([sums_of(run) for run in _runs(step.region[-2], outputs)], 0)
    return sums[(None,) * (len(step.region) - 2)]


# ---- Matrix products ----


def pack_matrix(step: Step, right: Tensor) -> Tensor:
    columns = right if step.node.one("transposed") else right.mT
    packed = right.new_empty(step.target.shape)
    packed.flatten(-3, -2).narrow(-2, 0, columns.shape[-2]).copy_(columns)
    return packed


def matmul(step: Step, left: Tensor, packed: Tensor, *addends: Tensor) -> Tensor:
    span, panel = step.region[-1], step.node.inputs[1].block[0]
    right = packed.flatten(-3, -2).narrow(-2, span.start - step.need(1)[-1].start * panel, len(span)).mT
    shape, depth = step.target.shape, left.shape[-1]
    if math.prod(right.shape[:-2]) == 1:
        sums = torch.mm(left.reshape(math.prod(shape[:-1]), depth), right[(0,) * (right.dim() - 2)])
    else:
        sums = torch.bmm(*(x.expand(*shape[:-2], -1, -1).flatten(0, -3) for x in (left, right)))
    return _epilogue(step, sums.view(shape), addends)


def double_matmul(step: Step, left: Tensor, columns: Tensor) -> Tensor:
    return left @ columns.mT

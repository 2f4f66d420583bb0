"""The primitives that only move elements, and `unslice`, which is the gradient of a slice."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from .steps import Step, padded_to, replaced


def transpose(step: Step, x: Tensor) -> Tensor:
    return x.permute(step.node.attributes["order"])


def concat(step: Step, *parts: Tensor) -> Tensor:
    parts = tuple(part for part in parts if 0 not in part.shape)
    return parts[0] if len(parts) == 1 else torch.cat(parts, step.node.one("axis"))


# ---- Reshapes ----


def _groups(before: tuple[int, ...], after: tuple[int, ...]) -> Iterator[tuple[range, range]]:
    """Pairs the shortest runs of axes of the two shapes that hold equally many elements, from the last axes on."""
    i, j = len(before), len(after)
    while i or j:
        i_end, j_end = i, j
        i, j = max(i - 1, 0), max(j - 1, 0)
        while (ours := math.prod(before[i:i_end])) != (theirs := math.prod(after[j:j_end])):
            i, j = (i - 1, j) if ours < theirs else (i, j - 1)
        yield range(i, i_end), range(j, j_end)


def reshape(step: Step, x: Tensor) -> Tensor:
    """Within each group of axes the operand holds consecutive row-major positions, so the result is a strided view."""
    before, after, need = step.node.inputs[0].shape, step.node.shape, step.need(0)
    x = x.contiguous()
    strides, offset, unit = [0] * len(after), x.storage_offset(), 1
    for theirs, ours in _groups(before, after):
        for axis in ours:
            strides[axis] = unit * math.prod(after[axis + 1 : ours.stop])
            offset += step.region[axis].start * strides[axis]
        offset -= unit * sum(need[axis].start * math.prod(before[axis + 1 : theirs.stop]) for axis in theirs)
        unit *= math.prod(x.shape[theirs.start : theirs.stop])
    return x.as_strided(step.target.shape, strides, offset)


# ---- Slices: along each axis, output i is input start + i * stride ----


def _inside(outputs: range, start: int, stride: int, size: int) -> range:
    """The part of `outputs` whose source indices lie within the input."""
    if stride == 0:
        return outputs if 0 <= start < size else range(0)
    near, far = (-start, size - start) if stride > 0 else (start - size + 1, start + 1)
    return range(max(outputs.start, -(-near // abs(stride))), min(outputs.stop, -(-far // abs(stride))))


def _sources(outputs: range, start: int, stride: int, size: int, border: str, device: torch.device) -> Tensor:
    index = torch.arange(outputs.start, outputs.stop, device=device).mul_(stride).add_(start)
    if border == "wrap":
        return index.remainder_(size)
    if border == "reflect":
        return index.remainder_(max(2 * size - 2, 1)).sub_(size - 1).abs_().neg_().add_(size - 1)
    return index.clamp_(0, size - 1) if border == "edge" else index


def _strided(x: Tensor, axis: int, first: int, count: int, stride: int) -> Tensor:
    """A view of `count` elements along the axis, in ascending order whatever the sign of the stride."""
    if stride == 0:
        return x.narrow(axis, first, 1).expand(*(count if other == axis else -1 for other in range(x.dim())))
    lowest = min(first, first + (count - 1) * stride)
    return x[(*(slice(None),) * axis, slice(lowest, lowest + (count - 1) * abs(stride) + 1, abs(stride)))]


def _axes(step: Step) -> Iterator[tuple[int, tuple[int, int]]]:
    """The axes that the slice changes, each with its start and stride."""
    node = step.node
    for axis, pair in enumerate(node.per_axis("starts", "steps")):
        if pair != (0, 1) or node.shape[axis] != node.inputs[0].shape[axis]:
            yield axis, pair


def slice_(step: Step, x: Tensor) -> Tensor:
    node, have, flipped = step.node, step.region, []
    if 0 in x.shape:
        return x.new_full(step.target.shape, node.one("fill"))
    for axis, (start, stride) in _axes(step):
        outputs, size, held = step.region[axis], node.inputs[0].shape[axis], step.need(0)[axis]
        inside = _inside(outputs, start, stride, size)
        if inside == outputs or node.one("border") == "fill":
            x = _strided(x, axis, start + inside.start * stride - held.start, len(inside), stride)
            have = replaced(have, axis, inside)
            flipped += [axis] * (stride < 0)
        else:
            x = x.index_select(
                axis, _sources(outputs, start, stride, size, node.one("border"), x.device).sub_(held.start)
            )
    x = x.flip(flipped) if flipped else x
    return padded_to(x, have, step.region, node.one("fill"))


def unslice(step: Step, x: Tensor) -> Tensor:
    """The gradient of a slice: each element is the sum of those that the slice copied from it."""
    if 0 in x.shape:
        return x.new_zeros(step.target.shape)
    for axis, (start, stride) in _axes(step):
        wanted = step.region[axis]
        index = _sources(step.need(0)[axis], start, stride, step.node.shape[axis], step.node.one("border"), x.device)
        # Indices outside the region go to an extra last slice, which is dropped.
        index.sub_(wanted.start).clamp_(-1, len(wanted)).remainder_(len(wanted) + 1)
        sums = x.new_zeros((*x.shape[:axis], len(wanted) + 1, *x.shape[axis + 1 :]))
        x = sums.index_add_(axis, index, x).narrow(axis, 0, len(wanted))
    return x

"""The primitives that make or follow indices. An index out of range fails as in PyTorch: on a GPU, by an assertion."""

import torch
from torch import Tensor

from lowtide.torch import internals

from .steps import Step, crop, replaced


def iota(step: Step) -> Tensor:
    return torch.arange(step.region[0].start, step.region[0].stop, device=step.node.device)


def range_check(step: Step, x: Tensor) -> Tensor:
    lowest, highest = step.node.one("lowest"), step.node.one("highest")
    internals.assert_on_device(((x >= lowest) & (x <= highest)).all(), f"a value lies outside {lowest} to {highest}")
    return x


def _from_start(indices: Tensor, size: int) -> Tensor:
    return torch.where(indices < 0, indices + size, indices)


def gather(step: Step, data: Tensor, indices: Tensor) -> Tensor:
    axis, shape = step.node.one("axis"), step.target.shape
    indices = _from_start(indices.long(), data.shape[axis]).expand(shape)
    return data.expand(*shape[:axis], -1, *shape[axis + 1 :]).gather(axis, indices)


def scatter(step: Step, data: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    if 0 in updates.shape:
        return data
    axis, combination = step.node.one("axis"), step.node.one("combination")
    size, wanted = step.node.shape[axis], step.region[axis]
    indices = _from_start(indices, size)
    internals.assert_on_device(((indices >= 0) & (indices < size)).all(), "an index is out of range")
    # Updates that land outside the region go to an extra last slice, which is dropped.
    indices = indices.sub_(wanted.start).clamp_(-1, len(wanted)).remainder_(len(wanted) + 1).expand(updates.shape)
    result = torch.cat([data, data.narrow(axis, 0, 1)], axis)
    if combination == "replace":
        result.scatter_(axis, indices, updates)
    else:
        result.scatter_reduce_(axis, indices, updates, combination)
    return result.narrow(axis, 0, len(wanted))


def _along_line(step: Step, line: Tensor) -> Tensor:
    """Crops the step's region out of a result that starts at index 0 along the node's axis."""
    axis = step.node.one("axis")
    return crop(line, replaced(step.region, axis, range(line.shape[axis])), step.region)


def top_indices(step: Step, x: Tensor) -> Tensor:
    descending = bool(step.node.one("largest"))
    return _along_line(step, x.sort(dim=step.node.one("axis"), descending=descending, stable=True).indices)


def cumulative_sum(step: Step, x: Tensor, carry: Tensor | None = None) -> Tensor:
    axis = step.node.one("line_axes")
    sums = x.cumsum(axis, dtype=torch.float64 if x.is_floating_point() else torch.int64)
    if carry is not None:
        so_far = carry.view(sums.dtype).squeeze(-1)
        if step.region[axis].start:
            sums += so_far
        so_far.copy_(sums.narrow(axis, -1, 1))
    return sums.to(x.dtype)

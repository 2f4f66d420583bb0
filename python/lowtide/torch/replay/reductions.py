"""Reductions. One that takes several steps carries its partial results between them, in 64 bits."""

import math

import torch
from torch import Tensor

from lowtide.errors import DataError

from .steps import Step

_MERGES = {"sum": torch.add, "mean": torch.add, "product": torch.mul, "min": torch.minimum, "max": torch.maximum}


def _wide_type(x: Tensor) -> torch.dtype:
    return torch.float64 if x.is_floating_point() else torch.int64


def _total(reduction: str, x: Tensor, axes: list[int]) -> Tensor:
    if reduction == "product":
        for axis in axes:
            x = x.prod(axis, keepdim=True)
        return x
    function = {"min": torch.amin, "max": torch.amax}.get(reduction, torch.sum)
    return function(x, axes, keepdim=True)


def _divided(total: Tensor, terms: int) -> Tensor:
    return torch.div(total, terms, rounding_mode=None if total.is_floating_point() else "trunc")


class _Partial:
    """The part of a reduction's terms that one step covers, and the carry with the results of the earlier steps."""

    def __init__(self, step: Step, axes: list[int], carry: Tensor | None) -> None:
        sizes = step.node.inputs[0].shape
        self.axes, self.carry = axes, carry
        self.start = sum(step.region[axis].start for axis in axes)
        self.terms = math.prod(len(step.region[axis]) for axis in axes)
        self.all_terms = math.prod(sizes[axis] for axis in axes)
        self.is_last = all(step.region[axis].stop == sizes[axis] for axis in axes)

    def kept(self, place: int, dtype: torch.dtype) -> Tensor:
        assert self.carry is not None
        return self.carry.view(dtype).select(-1, place)

    def merge(self, place: int, value: Tensor, reduction: str) -> Tensor:
        kept = self.kept(place, _wide_type(value))
        return _MERGES[reduction](kept, value, out=kept) if self.start else kept.copy_(value)


def _variance(x: Tensor, share: _Partial) -> Tensor:
    variance, mean = torch.var_mean(x, share.axes, correction=0, keepdim=True)
    if share.carry is None:
        return variance
    # Each step's terms are centred, so only the spread of the steps' means cancels, and that in double precision.
    weight, mean = share.terms / share.all_terms, mean.to(torch.float64)
    squares = share.merge(1, mean.square().add_(variance).mul_(weight), "sum")
    mean = share.merge(0, mean.mul_(weight), "sum")
    return (squares - mean.square()).clamp_(min=0) if share.is_last else variance


def _index_of_extreme(reduction: str, x: Tensor, share: _Partial) -> Tensor:
    """Argmin or argmax. The first of equal values wins, and NaN wins over any number."""
    if reduction not in ("argmin", "argmax"):
        raise DataError("the index of the last of equal extremes cannot be found on a GPU")
    least = reduction == "argmin"
    value, index = (torch.min if least else torch.max)(x, share.axes[0], keepdim=True)
    if share.carry is None:
        return index
    best, where = share.kept(0, _wide_type(value)), share.kept(1, torch.int64)
    if share.start:
        wins = (value < best if least else value > best) | (value.isnan() & ~best.isnan())
        index = torch.where(wins, index.add_(share.start), where)
    share.merge(0, value, "min" if least else "max")
    where.copy_(index)
    return index


def reduce(step: Step, x: Tensor, carry: Tensor | None = None) -> Tensor | None:
    reduction = step.node.one("reduction")
    axes = [axis for axis, reduces in enumerate(step.node.attributes.get("reduces", ())) if reduces]
    if not axes:  # PyTorch would take an empty list for all axes
        return x - x if reduction == "variance" else x
    share = _Partial(step, axes, carry)
    if reduction == "variance":
        result = _variance(x, share)
    elif reduction.startswith("arg"):
        result = _index_of_extreme(reduction, x, share)
    else:
        result = _total(reduction, x, axes)
        if carry is not None:
            result = share.merge(0, result, reduction)
        if share.is_last and reduction == "mean":
            result = _divided(result, share.all_terms)
    return result if share.is_last else None

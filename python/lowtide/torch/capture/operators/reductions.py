"""Reductions, running sums and sorting."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .builder import Builder, Unsupported, Value
from .functions import in_compute_type, with_derivatives
from .symbolic import surely
from .table import rewrites, translates

Dims = int | Sequence[int] | None


def _axes(x: Value, dims: Dims) -> list[int]:
    named = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return [x.axis(dim) for dim in named if x.rank]


def _reduced(g: Builder, op: str, y: str, axes: Sequence[int], keep: bool) -> str:
    return g.op(op, y, g.ints(axes) if axes else None, keepdims=int(keep))


def reduce(op: str, g: Builder, x: Value, dims: Dims = None, keep: bool = False) -> str:
    if op in ("ReduceMax", "ReduceMin") and any(x.shape[axis] == 0 for axis in _axes(x, dims)):
        raise Unsupported("an empty tensor has no extreme", "give it an element")
    if g.dtype != torch.bool:
        return _reduced(g, op, g.cast(x), _axes(x, dims), keep)
    return g.op("Cast", _reduced(g, op, g.cast(x, torch.int32), _axes(x, dims), keep), to=torch.bool)


for _name, _op in dict(sum="Sum", mean="Mean", prod="Prod", max="Max", min="Min").items():
    translates(_name)(partial(reduce, f"Reduce{_op}"))


def _extreme(op: str, g: Builder, x: Value, dims: Dims = None, keep: bool = False) -> str:
    """Unlike max and min, amax and amin give a NaN gradient to every term of a NaN result."""
    y = reduce(op, g, x, dims, keep)
    if not g.depends.get(y):
        return y
    return g.op("Mul", y, g.op("Where", g.op("IsNaN", y), g.number(math.nan), g.number(1)))


translates("amax")(partial(_extreme, "ReduceMax"))
translates("amin")(partial(_extreme, "ReduceMin"))


@translates("logsumexp")
def logsumexp(g: Builder, x: Value, dims: Dims, keep: bool) -> str:
    """The derivatives are exp(x - result), which is 0 for the finite terms beside an infinite one."""
    terms, axes = g.cast(x), _axes(x, dims)
    y = _reduced(g, "ReduceLogSumExp", g.detach(terms), axes, True)
    slopes = g.op("Exp", g.op("Sub", g.detach(terms), y))
    y = g.with_gradient_of(_reduced(g, "ReduceSum", g.op("Mul", terms, slopes), axes, True), y)
    return y if keep else g.squeeze(y, *axes)


@rewrites("nansum")
def nansum(x: Tensor, dims: Dims, keep: bool, *, dtype: torch.dtype | None) -> Tensor:
    if x.is_floating_point():
        x = with_derivatives(x.masked_fill(x.isnan(), 0), (x, (x == x).to(x.dtype)))
    return x.sum(dims, keep, dtype=dtype)


def _quantifier(op: str, g: Builder, x: Value, dims: Dims = None, keep: bool = False) -> str:
    truth = g.op("Cast", g.cast(x, torch.bool), to=torch.int32)
    return g.op("Cast", truth if dims == [] else _reduced(g, op, truth, _axes(x, dims), keep), to=g.dtype)


translates("any")(partial(_quantifier, "ReduceMax"))
translates("all")(partial(_quantifier, "ReduceMin"))


def _position(op: str, g: Builder, x: Value, dim: int | None, keep: bool) -> str:
    y = g.cast(x, torch.int32) if x.dtype == torch.bool else x
    if dim is None or not x.rank:
        return g.reshape(g.op(op, g.reshape(str(y), [x.example.numel()])), g.shape)
    return g.op(op, y, axis=dim, keepdims=int(keep))


def _extreme_along(op: str, g: Builder, x: Value, dim: int, keep: bool) -> tuple[str, str]:
    """The first of equal extremes gets all the gradient. A mask picks it, which streams, unlike a gather."""
    index = _position(f"Arg{op}", g, x, dim, True)
    dropped = [] if keep or not x.rank else [dim]
    if not g.depends.get(x) or not x.rank:
        return reduce(f"Reduce{op}", g, x, dim, keep), g.squeeze(index, *dropped)
    chosen = g.op("Equal", g.unsqueeze(g.count(x.shape[dim]), *range(1, x.rank - x.axis(dim))), index)
    return _reduced(g, "ReduceSum", g.op("Where", chosen, x, g.number(0)), [dim], keep), g.squeeze(index, *dropped)


for _op in ("Max", "Min"):
    translates(f"arg{_op.lower()}")(partial(_position, f"Arg{_op}"))
    translates(f"{_op.lower()}.dim")(partial(_extreme_along, _op))


def moments(g: Builder, y: str, axes: Sequence[int]) -> tuple[str, str, str]:
    """The mean, the deviations from it, and the mean of their squares, all with the input's rank."""
    mean = _reduced(g, "ReduceMean", y, axes, True)
    centred = g.op("Sub", y, mean)
    return mean, centred, _reduced(g, "ReduceMean", g.op("Mul", centred, centred), axes, True)


def _scale(g: Builder, y: str, axes: Sequence[int]) -> str:
    """A scale to divide by, so that no square leaves float32's range. PyTorch takes the squares in float64 instead."""
    largest = _reduced(g, "ReduceMax", g.op("Abs", g.detach(y)), axes, True)
    return g.op("Clip", largest, g.number(2.0**-70), g.number(2.0**70))


def variance_or_deviation(
    name: str, g: Builder, x: Value, *args: Any, correction: float | None = None, keepdim: bool = False
) -> Any:
    """The overloads take (unbiased), (dims, unbiased, keepdim), or (dims) with keywords."""
    dims = None if isinstance(args[0], bool) else args[0]
    if len(args) == 3:
        correction, keepdim = args[1:]
    elif isinstance(args[0], bool):
        correction = args[0]
    axes = _axes(x, dims)
    terms = math.prod(x.shape[axis] for axis in axes)
    freedom = terms - (1 if correction is None else float(correction))
    correct = partial(g.times, factor=terms / freedom if freedom > 0 else math.inf)
    mean, centred, variance = moments(g, g.cast(x), axes)
    if "std" in name:
        unit = _scale(g, g.cast(x), axes)
        scaled = g.op("Div", centred, unit)
        y = g.op("Mul", _root(g, correct(_reduced(g, "ReduceMean", g.op("Mul", scaled, scaled), axes, True))), unit)
    else:
        y = correct(variance)
    y, mean = (g.squeeze(z, *([] if keepdim else axes)) for z in (y, mean))
    return (y, mean) if "mean" in name else y


for _name in ("var", "std", "var_mean", "std_mean"):
    translates(_name)(partial(variance_or_deviation, _name))


def _root(g: Builder, y: str, order: float = 2) -> str:
    """The root of that order. The Relu gives a result of 0 a gradient of 0, as in PyTorch, and not an infinite one."""
    y = g.op("Relu", y)
    return g.op("Sqrt", y) if order == 2 else g.op("Pow", y, g.number(1 / order))


@translates("linalg_vector_norm", "norm")
def vector_norm(g: Builder, x: Value, order: float | None, dims: Dims = None, keep: bool = False) -> str:
    y, over = g.cast(x), partial(_reduced, g, axes=_axes(x, dims), keep=keep)
    # The norm of one element needs no power, which might overflow.
    if order != 0 and all(surely(x.shape[axis] == 1) for axis in _axes(x, dims)):
        order = 1
    if order is None or order == 2:
        return _root(g, over("ReduceSumSquare", y))
    if order == 0:
        return over("ReduceSum", g.op("Where", g.op("Equal", y, g.number(0)), g.number(0), g.number(1)))
    y = g.op("Abs", y)
    if math.isinf(order):
        return over("ReduceMax" if order > 0 else "ReduceMin", y)
    if order == 1:
        return over("ReduceSum", y)
    # Below the order 1 a power is infinitely steep at 0, where PyTorch gives no gradient.
    powers = g.op("Pow", g.op("Relu", y) if order < 1 else y, g.number(order))
    return _root(g, over("ReduceSum", powers), order)


@rewrites("renorm")
def renorm(x: Tensor, order: float, dim: int, limit: float) -> Tensor:
    """A slice within the limit is kept out of the second norm, whose gradient might be NaN there."""
    (x,), others = in_compute_type(x), [axis for axis in range(x.dim()) if axis != dim % x.dim()]
    exceeds = torch.linalg.vector_norm(x, order, others, keepdim=True) > limit
    norm = torch.linalg.vector_norm(x.where(exceeds, 0), order, others, keepdim=True)
    return x * torch.where(exceeds, limit / (norm + 1e-7), 1)


@translates("cumsum")
def cumsum(g: Builder, x: Value, dim: int) -> str:
    return g.op("CumSum", g.cast(x), g.ints(dim)) if x.rank else g.cast(x)


@translates("topk")
def topk(g: Builder, x: Value, k: int, dim: int, largest: bool, _: bool = True) -> tuple[str, str]:
    if not x.rank:
        return x, g.ints(0)
    keys = g.cast(x, torch.int32) if x.dtype == torch.bool else g.detach(x)
    indices = g.ops("TopK", 2, keys, g.ints([k]), axis=dim, largest=int(largest))[1]
    return g.op("GatherElements", x, indices, axis=dim), indices


@translates("sort")
def sort(g: Builder, x: Value, *args: Any, dim: int = -1, descending: bool = False, stable: bool = True) -> Any:
    """TopK keeps equal elements in their order, whether that is asked for or not."""
    dim, descending = args or (dim, descending)
    return topk(g, x, x.shape[dim] if x.rank else 1, dim, descending)

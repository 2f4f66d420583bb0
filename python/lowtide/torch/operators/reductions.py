"""Reductions, running sums and sorting."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from lowtide.torch.operators.builder import Builder, Value
from lowtide.torch.operators.table import translates

Dims = int | Sequence[int] | None


def _axes(x: Value, dims: Dims) -> list[int]:
    named = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return [x.axis(dim) for dim in named if x.rank]


def _reduced(g: Builder, op: str, y: str, axes: Sequence[int], keep: bool) -> str:
    return g.op(op, y, g.ints(axes) if axes else None, keepdims=int(keep))


def reduce(op: str, g: Builder, x: Value, dims: Dims = None, keep: bool = False) -> str:
    if g.dtype != torch.bool:
        return _reduced(g, op, g.cast(x), _axes(x, dims), keep)
    return g.op("Cast", _reduced(g, op, g.cast(x, torch.int32), _axes(x, dims), keep), to=torch.bool)


for _name, _op in dict(sum="Sum", mean="Mean", prod="Prod", amax="Max", amin="Min", max="Max", min="Min").items():
    translates(_name)(partial(reduce, f"Reduce{_op}"))
translates("logsumexp")(partial(reduce, "ReduceLogSumExp"))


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
    """Of equal extremes, the first gets all the gradient. A mask says so in a way that streams."""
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


def spread(name: str, g: Builder, x: Value, *args: Any, correction: float | None = None, keepdim: bool = False) -> Any:
    """The overloads take (unbiased), (dims, unbiased, keepdim), or (dims) with keywords."""
    dims = None if isinstance(args[0], bool) else args[0]
    if len(args) == 3:
        correction, keepdim = args[1:]
    elif isinstance(args[0], bool):
        correction = args[0]
    axes = _axes(x, dims)
    terms = math.prod(x.shape[axis] for axis in axes)
    freedom = terms - (1 if correction is None else correction)
    mean, _, variance = moments(g, g.cast(x), axes)
    y = g.times(variance, terms / freedom if freedom > 0 else math.inf)
    y, mean = (g.squeeze(z, *([] if keepdim else axes)) for z in (_root(g, y) if "std" in name else y, mean))
    return (y, mean) if "mean" in name else y


for _name in ("var", "std", "var_mean", "std_mean"):
    translates(_name)(partial(spread, _name))


def _root(g: Builder, y: str, order: float = 2) -> str:
    """As in PyTorch, a norm or a deviation of 0 has a gradient of 0, not an infinite one."""
    is_zero = g.op("Equal", y, g.number(0))
    y = g.op("Where", is_zero, g.number(1), y)
    return g.op("Where", is_zero, g.number(0), g.op("Sqrt", y) if order == 2 else g.op("Pow", y, g.number(1 / order)))


@translates("linalg_vector_norm", "norm")
def vector_norm(g: Builder, x: Value, order: float | None, dims: Dims = None, keep: bool = False) -> str:
    y, over = g.cast(x), partial(_reduced, g, axes=_axes(x, dims), keep=keep)
    if order is None or order == 2:
        return _root(g, over("ReduceSumSquare", y))
    y = g.op("Abs", y)
    if math.isinf(order):
        return over("ReduceMax" if order > 0 else "ReduceMin", y)
    if order in (0, 1):
        return over("ReduceSum", y if order else g.op("Sign", y))
    return _root(g, over("ReduceSum", g.op("Pow", y, g.number(order))), order)


@translates("cumsum")
def cumsum(g: Builder, x: Value, dim: int) -> str:
    return g.op("CumSum", g.cast(x), g.ints(dim)) if x.rank else g.cast(x)


@translates("topk")
def topk(g: Builder, x: Value, k: int, dim: int, largest: bool, _: bool = True) -> tuple[str, str]:
    indices = g.ops("TopK", 2, g.detach(x), g.ints([k]), axis=dim, largest=int(largest))[1]
    return g.op("GatherElements", x, indices, axis=dim), indices


@translates("sort")
def sort(g: Builder, x: Value, *args: Any, dim: int = -1, descending: bool = False) -> tuple[str, str]:
    dim, descending = args or (dim, descending)
    return topk(g, x, x.shape[dim], dim, descending)

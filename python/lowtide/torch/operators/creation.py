"""Tensors made from numbers, copies, and changes of type."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from lowtide.torch.operators.builder import Builder, Operand, Value
from lowtide.torch.operators.table import translates


def _filled(value: float) -> Callable[..., str]:
    return lambda g, *_: g.filled(value, g.shape)


def _filled_like(g: Builder, x: Value, value: Operand) -> str:
    return g.op("Expand", g.cast(value), g.op("Shape", x))


translates("zeros", "new_zeros", "empty", "new_empty", "empty_strided", "new_empty_strided", "empty_permuted")(
    _filled(0)
)
translates("ones", "new_ones")(_filled(1))
translates("full", "new_full", "scalar_tensor")(lambda g, *args: g.filled(args[-1], g.shape))
translates("zeros_like", "empty_like", "zero")(lambda g, x: _filled_like(g, x, 0))
translates("ones_like")(lambda g, x: _filled_like(g, x, 1))
translates("full_like", "fill")(_filled_like)


@translates("to", "_to_copy", "type_as", "clone", "contiguous", "alias", "lift_fresh", "lift_fresh_copy", "positive")
@translates("resolve_conj", "resolve_neg", "conj", "real", "requires_grad_", "prims::convert_element_type")
def converted(g: Builder, x: Value, *_: Any) -> str:
    return g.cast(x)


@translates("copy")
def copy(g: Builder, target: Value, source: Operand, *_: Any) -> str:
    return g.expand(source, target.shape)


def _progression(g: Builder, start: float, step: float) -> str:
    exact = torch.int64 if isinstance(start, int) and isinstance(step, int) else torch.float64
    steps = g.op("Mul", g.op("Cast", g.count(g.shape[0]), to=exact), g.number(step, exact))
    return g.op("Cast", g.op("Add", steps, g.number(start, exact)), to=g.dtype)


@translates("arange")
def arange(g: Builder, *limits: float) -> str:
    return _progression(g, limits[0] if len(limits) > 1 else 0, limits[2] if len(limits) > 2 else 1)


@translates("linspace")
def linspace(g: Builder, start: Operand, end: Operand, steps: int) -> str:
    if isinstance(start, Value) or isinstance(end, Value):
        return NotImplemented
    return _progression(g, start, (end - start) / max(steps - 1, 1))


@translates("eye")
def eye(g: Builder, *_: int) -> str:
    return g.op("Cast", g.op("Equal", g.unsqueeze(g.count(g.shape[0]), 1), g.count(g.shape[1])), to=g.dtype)


def _window(function: Callable[..., Any]) -> Callable[..., str]:
    return lambda g, *args: g.tensor(function(*args, dtype=g.dtype, device="cpu"))


for _name in ("hann_window", "hamming_window", "blackman_window", "bartlett_window", "kaiser_window"):
    translates(_name)(_window(getattr(torch, _name)))


@translates("one_hot")
def one_hot(g: Builder, x: Value, _: int) -> str:
    return g.op("Cast", g.op("Equal", g.unsqueeze(x, -1), g.count(g.shape[-1])), to=g.dtype)


translates("triu")(lambda g, x, diagonal: g.op("Trilu", x, g.ints(diagonal), upper=1))
translates("tril")(lambda g, x, diagonal: g.op("Trilu", x, g.ints(diagonal), upper=0))

"""Tensors made from numbers, copies, and changes of type."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .builder import Builder, Operand, Unsupported, Value
from .intrinsics import checked
from .symbolic import is_symbolic
from .table import rewrites, translates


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


@translates("to", "_to_copy", "type_as", "clone", "contiguous", "alias", "lift_fresh_copy", "positive")
@translates("resolve_conj", "resolve_neg", "real", "prims::convert_element_type")
def converted(g: Builder, x: Value, *_: Any) -> str:
    return g.cast(x)


@translates("copy")
def copy(g: Builder, target: Value, source: Operand, *_: Any) -> str:
    return g.expand(source, target.shape)


def _computed_by_pytorch(function: Callable[..., Any], g: Builder, *args: Any) -> str:
    """A constant from PyTorch's own kernel. A formula would differ in the last bits, which decide how it is rounded."""
    if not any(isinstance(argument, Value) or is_symbolic(argument) for argument in args):
        return g.tensor(function(*args, dtype=g.dtype, device="cpu"))
    if not g.dtype.is_floating_point:
        cause = f"{function.__name__} cannot round to integers as PyTorch does when its ends are tensors"
        raise Unsupported(cause, "give the ends as numbers")
    return NotImplemented


for _name in ("hann", "hamming", "blackman", "bartlett", "kaiser"):
    translates(f"{_name}_window")(partial(_computed_by_pytorch, getattr(torch, f"{_name}_window")))
translates("linspace")(partial(_computed_by_pytorch, torch.linspace))
translates("logspace")(partial(_computed_by_pytorch, torch.logspace))


@rewrites("logspace")
def logspace(
    start: Tensor | float, end: Tensor | float, steps: int, base: float, *, dtype: torch.dtype | None
) -> Tensor:
    """For an end that is a tensor. PyTorch rounds the ends to the result's type, and then computes in float64."""
    device = next(x.device for x in (start, end) if isinstance(x, Tensor))
    ends = (x if isinstance(x, Tensor) else torch.full((), x, dtype=torch.float64, device=device) for x in (start, end))
    first, last = (x.detach().to(dtype or torch.get_default_dtype()).double() for x in ends)
    return base ** torch.linspace(first, last, steps, dtype=torch.float64, device=device)


@translates("arange")
def arange(g: Builder, *limits: float) -> str:
    start, step = limits[0] if len(limits) > 1 else 0, limits[2] if len(limits) > 2 else 1
    if start % 1 or step % 1:
        return _computed_by_pytorch(torch.arange, g, *limits)
    start, step = torch.sym_int(start), torch.sym_int(step)
    return g.op("Cast", g.op("Range", g.ints(start), g.ints(start + step * g.shape[0]), g.ints(step)), to=g.dtype)


@translates("eye")
def eye(g: Builder, *_: int) -> str:
    return g.op("Cast", g.op("Equal", g.unsqueeze(g.count(g.shape[0]), 1), g.count(g.shape[1])), to=g.dtype)


@translates("one_hot")
def one_hot(g: Builder, x: Value, _: int) -> str:
    label = checked(g, x, 0, g.shape[-1] - 1, "the label")
    return g.op("Cast", g.op("Equal", g.unsqueeze(label, -1), g.count(g.shape[-1])), to=g.dtype)


translates("triu")(lambda g, x, diagonal: g.op("Trilu", x, g.ints(diagonal), upper=1))
translates("tril")(lambda g, x, diagonal: g.op("Trilu", x, g.ints(diagonal), upper=0))

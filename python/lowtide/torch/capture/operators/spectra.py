"""The short-time Fourier transform, and what is usually done with its complex result.

The library has no complex tensors. A complex Value names a real tensor with one more axis, for the two parts. Only the
operators in COMPLEX take or give such a value, and their entries there serve in place of the usual ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .builder import Builder, Unsupported, Value
from .shapes import END
from .table import translates, translates_complex

PARTS = {torch.complex64: torch.float32, torch.complex128: torch.float64}


def stored_form(tensor: Tensor) -> tuple[torch.dtype, tuple[int, ...]]:
    """The type and the shape that stand for a tensor in the graph."""
    shape = tuple(tensor.shape)
    return (PARTS[tensor.dtype], (*shape, 2)) if tensor.dtype in PARTS else (tensor.dtype, shape)


def as_pairs(value: Value) -> Value:
    """A complex value as the real one that stands for it. Any other is returned as it is."""
    if value.dtype not in PARTS:
        return value
    with value.example.fake_mode:
        return Value(value, torch.view_as_real(value.example))


@translates("stft")
@translates_complex("stft")
def stft(
    g: Builder, x: Value, length: int, hop: int | None, width: int | None, window: Value | None, normalised: bool,
    one_sided: bool | None, _complex: bool | None, align_to_window: bool | None = None,
) -> str:  # fmt: skip
    """torch.stft has centred the signal before it calls this operator."""
    if align_to_window:
        raise Unsupported("stft with align_to_window is not supported", "pad the signal instead")
    if x.dtype not in PARTS.values() or (window is not None and window.dtype not in PARTS.values()):
        raise Unsupported("stft takes only float32 and float64 signals and windows")
    width = width or length
    weights = g.filled(1, [width], x.dtype) if window is None else g.cast(window, x.dtype)
    if width < length:
        weights = g.op("Pad", weights, g.ints([(length - width) // 2, (length - width + 1) // 2]))
    if normalised:
        weights = g.op("Mul", weights, g.number(length**-0.5, x.dtype))
    lifted = [0] * (2 - x.rank)
    operands = g.unsqueeze(x, *lifted, 2), g.ints(hop or length // 4), weights, g.ints(length)
    frames = g.op("STFT", *operands, onesided=int(one_sided is not False))
    return g.squeeze(g.transpose(frames, [0, 2, 1, 3]), *lifted)


def _part(index: int) -> Callable[[Builder, Value], str]:
    return lambda g, z: g.squeeze(g.slice(z, -1, index, index + 1), -1)


translates_complex("real")(_part(0))
translates_complex("imag")(_part(1))
translates_complex("view_as_real", "view_as_complex", "clone", "contiguous", "alias")(lambda g, z: g.op("Identity", z))
translates_complex("zeros", "empty")(lambda g, _: g.filled(0, [*g.shape, 2], PARTS[g.dtype]))


@translates_complex("abs")
def magnitude(g: Builder, z: Value) -> str:
    """Parts whose squares would underflow or overflow are first scaled by a power of two, which is exact."""
    exponent = math.frexp(torch.finfo(g.dtype).max)[1]
    bound, factor = 2.0 ** (exponent * 3 // 8), 2.0 ** (exponent * 3 // 4)
    largest = g.op("ReduceMax", g.op("Abs", z), g.ints([-1]), keepdims=1)
    scale = g.op("Where", g.op("Greater", largest, g.number(bound)), g.number(1 / factor), g.number(1.0))
    scale = g.op("Where", g.op("Less", largest, g.number(1 / bound)), g.number(factor), scale)
    return g.squeeze(g.op("Div", g.op("ReduceL2", g.op("Mul", z, scale), g.ints([-1]), keepdims=1), scale), -1)


@translates_complex("view", "reshape", "_unsafe_view", "flatten", "unflatten", "squeeze", "unsqueeze")
def reshape(g: Builder, z: Value, *_: Any) -> Any:
    return g.reshape(str(z), [*g.shape, 2]) if z.dtype == g.dtype else NotImplemented


@translates_complex("permute")
def permute(g: Builder, z: Value, dims: Sequence[int]) -> str:
    return g.transpose(z, [*map(z.axis, dims), z.rank])


@translates_complex("transpose", "mT")
def transpose(g: Builder, z: Value, a: int = -2, b: int = -1) -> str:
    swap = {z.axis(a): z.axis(b), z.axis(b): z.axis(a)}
    return permute(g, z, [swap.get(axis, axis) for axis in range(z.rank)])


@translates_complex("slice")
def slice_(g: Builder, z: Value, dim: int, start: int | None, end: int | None, step: int) -> str:
    return g.slice(z, z.axis(dim), start or 0, END if end is None else end, step)


@translates_complex("select")
def select(g: Builder, z: Value, dim: int, index: int) -> str:
    index %= z.shape[dim]
    return g.squeeze(g.slice(z, z.axis(dim), index, index + 1), z.axis(dim))

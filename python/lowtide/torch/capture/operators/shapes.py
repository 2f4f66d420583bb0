"""Operators that move elements without looking at any: reshapes, slices, joins and padding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from .builder import Builder, Value
from .symbolic import is_symbolic, same_sizes, surely
from .table import rewrites, translates

END = 2**63 - 1
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@translates(
    "view", "reshape", "_unsafe_view", "_reshape_alias", "view_as", "reshape_as", "flatten", "unflatten", "ravel"
)
def reshape(g: Builder, x: Value, *_: Any) -> str:
    return g.reshape(x, g.shape)


translates("view.dtype")(lambda g, x, dtype: g.detach(x) if dtype == x.dtype else NotImplemented)
translates("unsqueeze")(lambda g, x, dim: g.unsqueeze(x, dim))
translates("permute")(lambda g, x, dims: g.transpose(x, [x.axis(dim) for dim in dims]))
translates("t", "numpy_T", "matrix_H")(lambda g, x: g.transpose(x, range(x.rank)[::-1]))
translates("expand_as")(
    lambda g, x, other: x if same_sizes(x.shape, g.shape) else g.op("Expand", x, g.op("Shape", other))
)


@translates("squeeze")
def squeeze(g: Builder, x: Value, dims: int | Sequence[int] | None = None) -> str:
    named = range(x.rank) if dims is None else [dims] if isinstance(dims, int) else dims
    return g.squeeze(x, *(dim for dim in named if x.rank and x.shape[dim] == 1))


@translates("transpose", "swapaxes", "swapdims", "mT", "mH", "adjoint")
def transpose(g: Builder, x: Value, a: int = -2, b: int = -1) -> str:
    swap = {x.axis(a): x.axis(b), x.axis(b): x.axis(a)}
    return g.transpose(x, [swap.get(axis, axis) for axis in range(x.rank)])


@translates("expand", "broadcast_to")
def expand(g: Builder, x: Value, _: Sequence[int]) -> str:
    present = (None,) * (len(g.shape) - x.rank) + x.shape
    grown = [1 if surely(old == new) else new for old, new in zip(present, g.shape, strict=True)]
    return g.op("Expand", x, g.ints(grown))


@translates("repeat")
def repeat(g: Builder, x: Value, repeats: Sequence[int]) -> str:
    return g.op("Tile", g.unsqueeze(x, *range(len(repeats) - x.rank)), g.ints(repeats))


@translates("slice")
def slice_(g: Builder, x: Value, dim: int, start: int | None, end: int | None, step: int) -> str:
    if same_sizes(x.shape, g.shape):
        return x
    return g.slice(x, dim, 0 if start is None else start, END if end is None else end, step)


@translates("narrow")
def narrow(g: Builder, x: Value, dim: int, start: int, length: int) -> str:
    start += x.shape[dim] if start < 0 else 0
    return g.slice(x, dim, start, start + length)


@translates("select")
def select(g: Builder, x: Value, dim: int, index: int) -> str:
    return g.squeeze(narrow(g, x, dim, index, 1), dim)


@translates("unbind")
def unbind(g: Builder, x: Value, dim: int) -> list[str]:
    return [select(g, x, dim, index) for index in range(x.shape[dim])]


@translates("split", "split_with_sizes", "unsafe_split", "unsafe_split_with_sizes")
def split(g: Builder, x: Value, sizes: int | Sequence[int], dim: int) -> list[str]:
    length = x.shape[dim]
    bounds = [*range(0, max(length, 1), sizes or 1), length] if isinstance(sizes, int) else [0, *accumulate(sizes)]
    return [g.slice(x, dim, start, end) for start, end in pairwise(bounds)]


@translates("chunk", "unsafe_chunk")
def chunk(g: Builder, x: Value, chunks: int, dim: int) -> list[str]:
    length = -(-x.shape[dim] // chunks)
    if is_symbolic(length):  # the comparison leaves a guard on the number of chunks
        starts = [number * length for number in range(chunks) if number * length < x.shape[dim]]
        return [g.slice(x, dim, start, start + length) for start in starts]
    return split(g, x, length or [0] * chunks, dim)


@translates("cat", "concat", "concatenate")
def cat(g: Builder, parts: Sequence[Value], dim: int) -> str:
    filled = [g.cast(part) for part in parts if not surely(part.example.numel() == 0)]
    return g.op("Concat", *filled, axis=dim) if filled else g.filled(0, g.shape)


@translates("stack")
def stack(g: Builder, parts: Sequence[Value], dim: int) -> str:
    return g.op("Concat", *(g.unsqueeze(g.cast(part), dim) for part in parts), axis=dim)


@translates("flip")
def flip(g: Builder, x: Value, dims: Sequence[int]) -> str:
    y: str = x
    for dim in dims if x.rank else ():
        y = g.slice(y, dim, -1, -END, -1)
    return y


@rewrites("roll")
def roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int]) -> Tensor:
    if not dims:
        return roll(x.flatten(), shifts, [0]).view(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        cut = -shift % max(x.shape[dim], 1)
        x = torch.cat(x.split([cut, x.shape[dim] - cut], dim)[::-1], dim)
    return x


@rewrites("repeat_interleave.self_int")
def repeat_interleave(x: Tensor, repeats: int, dim: int | None) -> Tensor:
    x, dim = (x.flatten(), 0) if dim is None else (x, dim % x.dim())
    sizes = [repeats if axis == dim + 1 else -1 for axis in range(x.dim() + 1)]
    return x.unsqueeze(dim + 1).expand(sizes).flatten(dim, dim + 1)


@translates("pad")
def pad(g: Builder, x: Value, widths: Sequence[int], mode: str, value: float | None) -> str:
    """`widths` has a pair for each padded axis, starting from the last axis."""
    rest = [0] * (x.rank - len(widths) // 2)
    pads = [*rest, *widths[-2::-2], *rest, *widths[::-2]]
    if mode == "constant" or all(n >= 0 for n in pads):
        return g.op("Pad", g.cast(x), g.ints(pads), g.number(value) if value else None, mode=_PAD_MODES[mode])
    # ONNX crops first. So does PyTorch for circular padding, but it mirrors and repeats before it crops.
    steps = [([max(n, 0) for n in pads], _PAD_MODES[mode]), ([min(n, 0) for n in pads], "constant")]
    y = g.cast(x)
    for amounts, how in steps[::-1] if mode == "circular" else steps:
        y = g.op("Pad", y, g.ints(amounts), mode=how)
    return y


def _padding(mode: str) -> Callable[..., str]:
    return lambda g, x, widths, value=None: pad(g, x, widths, mode, value)


translates("constant_pad_nd")(_padding("constant"))
translates(*(f"reflection_pad{n}d" for n in (1, 2, 3)))(_padding("reflect"))
translates(*(f"replication_pad{n}d" for n in (1, 2, 3)))(_padding("replicate"))


@translates("pixel_shuffle")
def pixel_shuffle(g: Builder, x: Value, factor: int) -> str:
    return g.op("DepthToSpace", x, blocksize=factor, mode="CRD") if x.rank == 4 else NotImplemented


@rewrites("channel_shuffle")
def channel_shuffle(x: Tensor, groups: int) -> Tensor:
    return x.unflatten(1, (groups, -1)).transpose(1, 2).flatten(1, 2)

"""Convolutions and pools."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .builder import Builder, PoolIndices, Unsupported, Value
from .indexing import strided_positions
from .symbolic import is_symbolic, surely
from .table import rewrites, translates

Sizes = Sequence[int]


def _each(values: Sizes | int, axes: int) -> list[int]:
    values = [values] if isinstance(values, int) else values
    return list(values) * (axes // len(values))


def _batched(g: Builder, x: Value, axes: int, apply: Callable[[str], str]) -> str:
    """Applies a layer, with a batch axis added around it if `x` is one sample without, as PyTorch allows."""
    return apply(g.cast(x)) if x.rank == axes + 2 else g.squeeze(apply(g.unsqueeze(g.cast(x), 0)), 0)


# ---- Convolutions ----


@translates("convolution", "_convolution")
def convolution(
    g: Builder, x: Value, weight: Value, bias: Value | None, stride: Sizes, padding: Sizes | str, dilation: Sizes,
    transposed: bool, extra: Sizes, groups: int, *_: bool,
) -> str:  # fmt: skip
    axes, kernel = weight.rank - 2, weight.shape[2:]
    dilation = _each(dilation, axes)
    if isinstance(padding, str):
        totals = [d * (k - 1) if padding == "same" else 0 for d, k in zip(dilation, kernel, strict=True)]
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    else:
        pads = _each(padding, axes) * 2
    attributes = dict(kernel_shape=kernel, strides=_each(stride, axes), pads=pads, dilations=dilation, group=groups)
    if transposed:
        attributes["output_padding"] = _each(extra, axes)
    op = "ConvTranspose" if transposed else "Conv"
    return _batched(g, x, axes, lambda x: g.op(op, x, g.cast(weight), g.optional(bias), **attributes))


@translates("torchvision::deform_conv2d")
def deform_conv2d(g: Builder, x: Value, weight: Value, offset: Value, mask: Value, bias: Value, *options: Any) -> str:
    strides, pads, dilations = (list(options[at : at + 2]) for at in (0, 2, 4))
    groups, offset_groups, masked = options[6:]
    return g.op(
        "DeformConv", g.cast(x), g.cast(weight), g.cast(offset), g.cast(bias), g.optional(mask if masked else None),
        strides=strides, pads=pads * 2, dilations=dilations, group=groups, offset_group=offset_groups,
    )  # fmt: skip


@translates("conv1d", "conv2d", "conv3d")
def conv(g: Builder, x: Value, weight: Value, bias: Value | None, *options: Any) -> str:
    stride, padding, dilation, groups = options
    return convolution(g, x, weight, bias, stride, padding, dilation, False, [0], groups)


@translates("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
def conv_transpose(g: Builder, x: Value, weight: Value, bias: Value | None, *options: Any) -> str:
    stride, padding, extra, groups, dilation = options
    return convolution(g, x, weight, bias, stride, padding, dilation, True, extra, groups)


# ---- Pools ----


def _window(axes: int, kernel: Sizes, stride: Sizes, padding: Sizes) -> dict[str, Any]:
    return dict(kernel_shape=_each(kernel, axes), strides=_each(stride or kernel, axes), pads=_each(padding, axes) * 2)


def _overhang(g: Builder, x: Value, window: dict[str, Any], ceil: bool) -> list[int]:
    """How far the last window reaches beyond the input. Runtimes disagree on ceil_mode, so padding takes its place."""
    axes = len(window["strides"])
    spans = [(k - 1) * d + 1 for k, d in zip(window["kernel_shape"], window.get("dilations", [1] * axes), strict=True)]
    sizes = zip(g.shape[-axes:], window["strides"], spans, window["pads"], x.shape[-axes:], strict=False)
    return [
        _most_overhang(stride, span, before, ceil) if is_symbolic(size) else (count - 1) * stride + span - before - size
        for count, stride, span, before, size in sizes
    ]


def _most_overhang(stride: int, span: int, padding: int, ceil: bool) -> int:
    """The padding after a dynamic axis that gives PyTorch's number of windows at every size."""
    if ceil and span < padding + stride:  # at some sizes, PyTorch then drops a window that starts in the padding
        raise Unsupported("a pool with ceil_mode and so short a window needs fixed sizes", "turn ceil_mode off")
    return padding + (stride - 1) * ceil


def _max_window(g: Builder, x: Value, axes: int, args: Sequence[Any]) -> dict[str, Any]:
    kernel, stride, padding, dilation, ceil = args
    window = _window(axes, kernel, stride, padding) | {"dilations": _each(dilation, axes)}
    window["pads"][axes:] = map(max, window["pads"][axes:], _overhang(g, x, window, ceil))
    return window


def max_pool(axes: int, g: Builder, x: Value, *args: Any) -> str:
    return _batched(g, x, axes, lambda y: g.op("MaxPool", y, **_max_window(g, x, axes, args)))


def max_pool_with_indices(axes: int, g: Builder, x: Value, *args: Any) -> tuple[str, str]:
    lifted = [0] * (axes + 2 - x.rank)
    window = _max_window(g, x, axes, args)
    y, indices = g.ops("MaxPool", 2, g.unsqueeze(g.cast(x), *lifted), **window)
    in_plane = g.op("Mod", indices, g.ints(math.prod(x.shape[-axes:])))  # ONNX counts through the whole tensor
    in_plane = g.squeeze(in_plane, *lifted)
    g.pool_indices[in_plane] = PoolIndices(indices, x.shape, window)
    return g.squeeze(y, *lifted), in_plane


def avg_pool(
    axes: int, g: Builder, x: Value, kernel: Sizes, stride: Sizes, padding: Sizes, ceil: bool, count_padding: bool,
    divisor: int | None = None,
) -> str:  # fmt: skip
    if divisor == 0:
        raise Unsupported("an average pool's divisor_override is 0", "give another divisor")
    window = _window(axes, kernel, stride, padding)
    given, pads = window["pads"][:axes], window["pads"]
    reach = list(map(max, given, _overhang(g, x, window, ceil)))

    def pool(y: str) -> str:
        if count_padding and not divisor and reach != given and any(given):
            # The padding counts, and what ceil_mode adds beyond it does not.
            y = g.op("Pad", y, g.ints([0, 0, *given] * 2))
            pads[:] = [0] * axes + [total - part for total, part in zip(reach, given, strict=True)]
        else:
            pads[axes:] = reach
        y = g.op("AveragePool", y, **window, count_include_pad=int(bool(divisor) or (count_padding and reach == given)))
        return g.times(y, math.prod(window["kernel_shape"]) / divisor) if divisor else y

    return _batched(g, x, axes, pool)


def _bins(size: int, count: int) -> list[range]:
    return [range(index * size // count, -(-(index + 1) * size // count)) for index in range(count)]


def _even_window(sizes: Sizes, counts: Sizes) -> dict[str, Any] | None:
    """The window of the plain pool that equals an adaptive one, or None if the bins differ in length or distance."""
    if is_symbolic([sizes, counts]):
        return None
    kernel, strides = [], []
    for size, count in zip(sizes, counts, strict=True):
        bins = _bins(size, count)
        stride = bins[1].start if count > 1 else 1
        if not stride or bins != [range(i * stride, i * stride + len(bins[0])) for i in range(count)]:
            return None
        kernel.append(len(bins[0]))
        strides.append(stride)
    return dict(kernel_shape=kernel, strides=strides)


class _Bins:
    """The bins of an adaptive pool along one axis, as tensors in the graph."""

    def __init__(self, g: Builder, size: int, count: int) -> None:
        self.g, numbers = g, g.count(count)
        scaled = g.op("Mul", numbers, g.ints(size))
        starts, ends = (g.op("Div", g.op("Add", scaled, g.ints(n)), g.ints(count)) for n in (0, size + count - 1))
        longest = (size + 2 * count - 2) // count if is_symbolic([size, count]) else max(map(len, _bins(size, count)))
        self.lengths, self.places = g.op("Sub", ends, starts), g.count(longest)
        last = g.unsqueeze(g.op("Sub", ends, g.ints(1)), 1)
        self.indices = g.op("Min", g.op("Add", g.unsqueeze(starts, 1), self.places), last)

    def gather(self, y: str, axis: int) -> str:
        """Puts each bin's elements along a new axis after `axis`. A short bin repeats its last element."""
        return self.g.op("Gather", y, self.indices, axis=axis)


def adaptive_avg_pool(axes: int, g: Builder, x: Value, _: Sizes) -> str:
    counts = g.shape[-axes:]
    if surely(math.prod(counts) == 1):
        return _batched(g, x, axes, partial(g.op, "GlobalAveragePool"))
    if window := _even_window(x.shape[-axes:], counts):
        return x if x.shape == g.shape else _batched(g, x, axes, partial(g.op, "AveragePool", **window))
    y = g.cast(x)
    for axis in range(x.rank - axes, x.rank):
        if surely(x.shape[axis] == g.shape[axis]):
            continue
        bins = _Bins(g, x.shape[axis], g.shape[axis])
        lengths, places = (g.unsqueeze(vector, *range(1, x.rank - axis)) for vector in (bins.lengths, bins.places))
        terms = g.where(g.op("Less", places, g.unsqueeze(lengths, 1)), bins.gather(y, axis), g.number(0))
        y = g.op("Div", g.op("ReduceSum", terms, g.ints([axis + 1]), keepdims=0), g.op("Cast", lengths, to=g.dtype))
    return y


def _argmax(g: Builder, y: str, axis: int) -> str:
    """The index of the first maximum along an axis, or of the last NaN, as PyTorch's pools choose it."""
    unordered = g.op("Cast", g.op("IsNaN", y), to=torch.int32)
    has_nan = g.op("Cast", g.op("ReduceMax", unordered, g.ints([axis])), to=torch.bool)
    return g.op(
        "Where", has_nan, g.op("ArgMax", unordered, axis=axis, select_last_index=1), g.op("ArgMax", y, axis=axis)
    )


def adaptive_max_pool(axes: int, g: Builder, x: Value, _: Sizes) -> tuple[str, str]:
    """Pools one axis at a time, from the last, so that the first of equal maxima wins."""
    positions = g.reshape(g.count(math.prod(x.shape[-axes:])), x.shape[-axes:])
    y, positions = g.cast(x), g.op("Expand", positions, g.op("Shape", x))
    for axis in reversed(range(x.rank - axes, x.rank)):
        bins = _Bins(g, x.shape[axis], g.shape[axis])
        y, positions = bins.gather(y, axis), bins.gather(positions, axis)
        best = _argmax(g, y, axis + 1)
        y, positions = (g.squeeze(g.op("GatherElements", z, best, axis=axis + 1), axis + 1) for z in (y, positions))
    if window := _even_window(x.shape[-axes:], g.shape[-axes:]):
        y = _batched(g, x, axes, partial(g.op, "MaxPool", **window))
    return y, positions


for _axes in (1, 2, 3):
    translates(f"max_pool{_axes}d")(partial(max_pool, _axes))
    translates(f"max_pool{_axes}d_with_indices")(partial(max_pool_with_indices, _axes))
    translates(f"avg_pool{_axes}d")(partial(avg_pool, _axes))
    translates(f"adaptive_avg_pool{_axes}d")(partial(adaptive_avg_pool, _axes))
    translates(f"adaptive_max_pool{_axes}d")(partial(adaptive_max_pool, _axes))
for _axes in (2, 3):
    translates(f"_adaptive_avg_pool{_axes}d")(partial(adaptive_avg_pool, _axes))


@translates("max_unpool2d", "max_unpool3d")
def undo_max_pool(g: Builder, x: Value, indices: Value, sizes: Sizes, *_: Sizes) -> Any:
    """The library streams a MaxUnpool that gets a pool's own indices. Any other is a scatter."""
    pool = g.pool_indices.get(indices)
    if pool is None or pool.input_shape != g.shape or len(pool.window["strides"]) != len(sizes):
        return NotImplemented
    shape = g.ints([1] * (len(sizes) + 2 - x.rank) + list(g.shape))
    window = {key: value for key, value in pool.window.items() if key != "dilations"}
    return _batched(g, x, len(sizes), lambda y: g.op("MaxUnpool", y, pool.positions, shape, **window))


@rewrites("max_unpool2d", "max_unpool3d")
def max_unpool(x: Tensor, indices: Tensor, sizes: Sizes, *_: Sizes) -> Tensor:
    planes = x.new_zeros([*x.shape[: -len(sizes)], math.prod(sizes)])
    return planes.scatter(-1, indices.flatten(-len(sizes)), x.flatten(-len(sizes))).unflatten(-1, sizes)


@translates("im2col")
def im2col(g: Builder, x: Value, kernel: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes) -> str:
    """Gathers one axis at a time, which streams. PyTorch's decomposition indexes both at once."""
    first = x.rank - 2
    y = g.op("Pad", x, g.ints([*[0] * first, *_each(padding, 2)] * 2))
    for axis in (1, 0):
        taps, spacing, pad, step = (_each(sizes, 2)[axis] for sizes in (kernel, dilation, padding, stride))
        count = (x.shape[first + axis] + 2 * pad - (taps - 1) * spacing - 1) // step + 1
        y = g.op("Gather", y, strided_positions(g, [count, taps], [step, spacing], 0), axis=first + axis)
    return g.reshape(g.transpose(y, [*range(first), first + 1, first + 3, first, first + 2]), g.shape)


@translates("col2im")
def col2im(g: Builder, x: Value, sizes: Sizes, kernel: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes) -> str:
    attributes = dict(dilations=_each(dilation, 2), pads=_each(padding, 2) * 2, strides=_each(stride, 2))
    return _batched(
        g, x, 1, lambda y: g.op("Col2Im", y, g.ints(_each(sizes, 2)), g.ints(_each(kernel, 2)), **attributes)
    )

"""Interpolation and sampling."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .builder import Builder, Unsupported, Value
from .intrinsics import checked
from .symbolic import is_symbolic, surely
from .table import rewrites, translates

_Axis = tuple[int, int, float | None]  # the old size, the new one, and the factor if one was given
_REPEATING = dict(mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor")


def _factors(args: Sequence[Any], axes: int) -> list[float | None]:
    """The scale factor of each axis. One overload takes them as a list, and the other as separate arguments."""
    return list(args[0] or [None] * axes) if len(args) == 1 and not isinstance(args[0], float) else list(args)


def _scale(old: int, new: int, factor: float | None) -> float:
    """The factor as a float32 that gives at least `new` elements, and as many in float32 as in float64."""
    if factor and is_symbolic(old):
        return factor
    scale = np.float32(factor or new / old)
    size = max(new, int(np.float32(old) * scale))
    return float(scale if old * float(scale) >= size else np.nextafter(scale, np.float32(np.inf)))


def _size_tells_factor(old: int, new: int, factor: float | None) -> bool:
    return factor is None or (factor % 1 == 0 if is_symbolic(old) else old * factor == new)


def _resize(g: Builder, y: str, axes: Sequence[_Axis], **attributes: Any) -> str:
    """Adds a Resize. A given factor decides where the samples lie, even if the output's size is rounded down."""
    sizes = g.ints([new for _, new, _ in axes])
    if all(_size_tells_factor(*axis) for axis in axes):
        return g.op("Resize", y, None, None, g.op("Concat", g.op("Shape", y, end=2), sizes, axis=0), **attributes)
    if is_symbolic(axes) and any(factor is None or float(np.float32(factor)) != factor for _, _, factor in axes):
        raise Unsupported("a scale factor that float32 has to round needs fixed sizes", "give size=")
    y = g.op("Resize", y, None, g.number([1.0, 1.0, *(_scale(*axis) for axis in axes)], torch.float32), **attributes)
    # PyTorch multiplies in float64, where 720 * 0.7 is just below 504. A float32 scale may give one element more.
    return g.op("Slice", y, g.ints([0] * len(axes)), sizes, g.ints(list(range(2, 2 + len(axes)))))


def _resize_bytes(g: Builder, x: Value, axes: Sequence[_Axis], **attributes: Any) -> str:
    """PyTorch resizes one axis at a time, from the last, and rounds and clamps to bytes after each."""
    y = g.cast(x, torch.float32)
    half, lowest, highest = (g.number(number, torch.float32) for number in (0.5, 0, 255))
    for turn in reversed(range(len(axes))):
        kept = [(size, size, None) for size in (*x.shape[2 : turn + 2], *g.shape[turn + 2 :])]
        y = _resize(g, y, [*kept[:turn], axes[turn], *kept[turn + 1 :]], **attributes)
        y = g.op("Clip", g.op("Floor", g.op("Add", y, half)), lowest, highest)
    return g.op("Cast", y, to=g.dtype)


def _ambiguous(old: int, new: int, factor: float | None) -> Unsupported:
    """The refusal for a factor that some of PyTorch's kernels ignore, so that its gradient and its result disagree."""
    cause = f"PyTorch's kernels disagree on resizing from {old} to {new} by a factor of {factor}"
    return Unsupported(cause, "give size=, or recompute_scale_factor=True")


def _nearest_sources(old: int, new: int, factor: float | None, offset: float) -> list[int]:
    """Each output's source index, in PyTorch's float32 arithmetic, which sometimes picks the exact one's neighbour."""
    step = torch.tensor(1 / factor if factor else old / new, dtype=torch.float32, device="cpu")
    return ((torch.arange(new, device="cpu") + offset) * step).floor().clamp(max=old - 1).long().tolist()


def _repeats_evenly(factor: float | None) -> bool:
    """Whether the factor is whole, and PyTorch's rounded step never picks the element before the exact one."""
    return factor is not None and factor % 1 == 0 and float(np.float32(1 / factor)) * factor >= 1


def _nearest_at_any_size(g: Builder, x: Value, axes: Sequence[_Axis], exact: bool) -> str:
    """Does the arithmetic of `_nearest_sources` in the graph."""
    if all(
        _repeats_evenly(factor) if factor else surely(new == old) or surely(new == 2 * old) for old, new, factor in axes
    ):
        return _resize(g, g.cast(x), axes, **_REPEATING)
    y = g.cast(x)
    for axis, (old, new, factor) in enumerate(axes):
        if factor in (None, 1) and surely(old == new):
            continue
        if factor and factor % 1 and not exact and old > 1 and new in (old, 2 * old):
            raise _ambiguous(old, new, factor)
        places = g.op("Add", g.op("Cast", g.count(new), to=torch.float32), g.number(0.5 * exact, torch.float32))
        sources = g.op("Mul", places, g.number(1 / factor if factor else old / new, torch.float32))
        y = g.op("Gather", y, g.op("Min", g.op("Cast", sources, to=torch.int64), g.ints(old - 1)), axis=axis + 2)
    return y


def nearest(exact: bool, g: Builder, x: Value, _: Any, *args: Any) -> str:
    sizes = list(zip(x.shape[2:], g.shape[2:], _factors(args, x.rank - 2), strict=True))
    if is_symbolic(sizes):
        return _nearest_at_any_size(g, x, sizes, exact)
    picked = [_nearest_sources(*axis, 0.5 * exact) for axis in sizes]
    even = [[i * old // new for i in range(new)] for old, new, _ in sizes]
    if picked == even and all(new % old == 0 for old, new, _ in sizes):
        return _resize(g, g.cast(x), [(old, new, None) for old, new, _ in sizes], **_REPEATING)
    y = g.cast(x)
    for axis, (old, new, factor) in enumerate(sizes):
        if not exact and new in (old, 2 * old) and picked[axis] != even[axis]:
            raise _ambiguous(old, new, factor)
        y = g.op("Gather", y, g.ints(picked[axis]), axis=axis + 2)
    return y


def filtered(mode: str, antialias: bool, g: Builder, x: Value, _: Any, align_corners: bool, *args: Any) -> str:
    attributes: dict[str, Any] = dict(mode=mode)
    attributes["coordinate_transformation_mode"] = "align_corners" if align_corners else "half_pixel"
    if antialias and align_corners:
        return NotImplemented
    if antialias:
        attributes |= dict(antialias=1, exclude_outside=1, cubic_coeff_a=-0.5)
    sizes = zip(x.shape[2:], g.shape[2:], _factors(args, x.rank - 2), strict=True)
    # PyTorch's linear kernels copy an axis whose size stays, whatever the factor.
    plain = mode == "linear" and not antialias
    factors = [None if align_corners or (plain and factor and old == new) else factor for old, new, factor in sizes]
    axes = list(zip(x.shape[2:], g.shape[2:], factors, strict=True))
    for old, new, factor in axes:
        if factor not in (None, 1) and old == new > 1 and (antialias or x.shape == g.shape):
            raise _ambiguous(old, new, factor)
    return (
        _resize_bytes(g, x, axes, **attributes) if x.dtype == torch.uint8 else _resize(g, g.cast(x), axes, **attributes)
    )


translates(*(f"upsample_nearest{n}d" for n in (1, 2, 3)))(partial(nearest, False))
translates(*(f"_upsample_nearest_exact{n}d" for n in (1, 2, 3)))(partial(nearest, True))
translates("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d")(partial(filtered, "linear", False))
translates("upsample_bicubic2d")(partial(filtered, "cubic", False))
translates("_upsample_bilinear2d_aa")(partial(filtered, "linear", True))
translates("_upsample_bicubic2d_aa")(partial(filtered, "cubic", True))


@translates("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sample(g: Builder, x: Value, grid: Value, mode: int, padding: int, align_corners: bool) -> str:
    modes = dict(mode=("linear", "nearest", "cubic")[mode], padding_mode=("zeros", "border", "reflection")[padding])
    return g.op("GridSample", g.cast(x), g.cast(grid), align_corners=int(align_corners), **modes)


@rewrites("affine_grid_generator")
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool) -> Tensor:
    """Rounds as PyTorch does. An identity warp samples at the pixels, where the last bit decides the gradient."""
    spatial, axes = size[2:], len(size) - 2
    columns = theta.view(len(theta), *[1] * axes, axes, axes + 1).unbind(-1)
    terms = []
    for behind, count in enumerate(reversed(spatial)):
        line = torch.linspace(-1, 1, count, dtype=theta.dtype, device=theta.device) if count > 1 else theta.new_zeros(1)
        line = line if align_corners else line * (count - 1) / count
        terms.append(line.view(-1, *[1] * (behind + 1)) * columns[behind])
    return sum(terms[1:], terms[0]) + columns[-1]


@translates("torchvision::roi_align")
def roi_align(
    g: Builder, x: Value, boxes: Value, scale: float, height: int, width: int, samples: int, aligned: bool
) -> str:
    first_column = Value(
        g.op("Cast", g.squeeze(g.slice(boxes, 1, 0, 1), 1), to=torch.int64), boxes.example[:, 0].long()
    )
    images = checked(g, first_column, 0, x.shape[0] - 1, "a box's image")
    return g.op(
        "RoiAlign", g.cast(x), g.detach(g.slice(g.cast(boxes), 1, 1, 5)), images,
        output_height=height, output_width=width, sampling_ratio=max(samples, 0), spatial_scale=float(scale),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )  # fmt: skip

"""Normalisations of activations and of weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .builder import Builder, Unsupported, Value
from .intrinsics import with_gradient_of
from .reductions import moments
from .table import rewrites, translates


def _wide(g: Builder) -> torch.dtype:
    """The type to compute in. A 16-bit layer computes in float32, and its parameters may be float32."""
    return torch.promote_types(g.dtype, torch.float32)


def _narrowed(g: Builder, y: str) -> str:
    return y if _wide(g) == g.dtype else g.op("Cast", y, to=g.dtype)


def _epsilon_as_stored(eps: float) -> float:
    """The epsilon as an ONNX attribute holds it, rounded to float32."""
    return float(np.float32(eps))


def _to_normalise(g: Builder, x: Value, eps: float) -> str:
    """The input of a layer that takes its own statistics. In float64, a factor makes up for its epsilon's rounding."""
    y = g.cast(x, _wide(g))
    return g.times(y, math.sqrt(_epsilon_as_stored(eps) / eps)) if g.dtype == torch.float64 and eps else y


def _affine(g: Builder, weight: Value | None, bias: Value | None, shape: Sequence[int]) -> list[str]:
    pairs = ((weight, 1), (bias, 0))
    return [g.filled(default, shape, _wide(g)) if x is None else g.cast(x, _wide(g)) for x, default in pairs]


def _by_running_statistics(g: Builder, x: Value, affine: list[str], running: Sequence[Value], eps: float) -> str:
    """Normalises with the running statistics. A 16-bit input stays 16-bit, beside float32 parameters."""
    statistics = [
        s.origin if s.origin and s.dtype == _wide(g) and s.origin not in g.updated_statistics else g.cast(s, _wide(g))
        for s in running
    ]
    if g.dtype == torch.float64:
        statistics[1] = g.op("Add", statistics[1], g.number(eps - _epsilon_as_stored(eps)))
    return g.op("BatchNormalization", g.cast(x), *affine, *statistics, epsilon=eps)


def _moving_statistics(
    g: Builder, x: str, affine: list[str], running: Sequence[Value], momentum: float, eps: float, copies: int = 1
) -> str:
    """Normalises with the batch's statistics, and updates the running ones.

    The library's trainer stores the statistics that a BatchNormalization in training mode puts out, if their inputs are
    initializers or tiled copies of them. InstanceNorm uses one copy for each sample.
    """
    origins = [statistic.origin for statistic in running if statistic.origin]
    if len(origins) < 2:
        raise Unsupported("running statistics have to be buffers of the module, as they are", "register them")
    operands = [*affine, *origins]
    if copies > 1:
        operands = [g.op("Tile", operand, g.ints([copies])) for operand in operands]
    y, *moved = g.ops("BatchNormalization", 3, x, *operands, epsilon=eps, momentum=1.0 - momentum, training_mode=1)
    for statistic, new in zip(running, moved, strict=True):
        if copies > 1:
            new = g.op("ReduceMean", g.reshape(new, [copies, *statistic.shape]), g.ints([0]), keepdims=0)
        g.side_effects.append((statistic, g.stop_gradient(new)))
    g.updated_statistics.update(origins)
    return y


@translates("batch_norm")
def batch_norm(
    g: Builder, x: Value, weight: Value | None, bias: Value | None, mean: Value | None, variance: Value | None,
    training: bool, momentum: float, eps: float, _: bool,
) -> str:  # fmt: skip
    affine, running = _affine(g, weight, bias, x.shape[1:2]), [s for s in (mean, variance) if s is not None]
    if not x.example.numel():
        return g.cast(x)
    if not training:
        return _by_running_statistics(g, x, affine, running, eps)
    if running and momentum:
        return _moving_statistics(g, g.cast(x), affine, running, momentum, eps)
    centred, spread = moments(g, g.cast(x, _wide(g)), [0, *range(2, x.rank)])[1:]
    scale, shift = (g.unsqueeze(part, *range(1, x.rank - 1)) for part in affine)
    scale = g.op("Div", scale, g.op("Sqrt", g.op("Add", spread, g.number(eps, _wide(g)))))
    return _narrowed(g, g.op("Add", g.op("Mul", centred, scale), shift))


@translates("instance_norm")
def instance_norm(
    g: Builder, x: Value, weight: Value | None, bias: Value | None, mean: Value | None, variance: Value | None,
    own_statistics: bool, momentum: float, eps: float, _: bool,
) -> str:  # fmt: skip
    affine, running = _affine(g, weight, bias, x.shape[1:2]), [s for s in (mean, variance) if s is not None]
    if not own_statistics:
        return _by_running_statistics(g, x, affine, running, eps)
    if not (running and momentum):
        return _narrowed(g, g.op("InstanceNormalization", _to_normalise(g, x, eps), *affine, epsilon=eps))
    y = g.reshape(g.cast(x, _wide(g)), [1, x.shape[0] * x.shape[1], *x.shape[2:]])
    return _narrowed(g, g.reshape(_moving_statistics(g, y, affine, running, momentum, eps, x.shape[0]), x.shape))


@translates("group_norm")
def group_norm(g: Builder, x: Value, groups: int, weight: Value | None, bias: Value | None, eps: float, _: bool) -> str:
    affine = _affine(g, weight, bias, x.shape[1:2])
    return _narrowed(g, g.op("GroupNormalization", _to_normalise(g, x, eps), *affine, num_groups=groups, epsilon=eps))


@translates("layer_norm")
def layer_norm(
    g: Builder, x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, eps: float, _: bool
) -> str:
    affine = _affine(g, weight, bias, shape)
    return _narrowed(g, g.op("LayerNormalization", _to_normalise(g, x, eps), *affine, axis=-len(shape), epsilon=eps))


@rewrites("rms_norm")
def rms_norm(x: Tensor, shape: Sequence[int], weight: Tensor | None, eps: float | None) -> Tensor:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    mean_square = wide.square().mean(list(range(-len(shape), 0)), keepdim=True)
    y = wide * (mean_square + (torch.finfo(wide.dtype).eps if eps is None else eps)).rsqrt()
    return y if weight is None else y * weight


@rewrites("cosine_similarity")
def cosine_similarity(a: Tensor, b: Tensor, dim: int, eps: float) -> Tensor:
    """PyTorch clamps a small norm to `eps` without autograd seeing it."""

    def direction(x: Tensor) -> Tensor:
        norm = torch.linalg.vector_norm(x, 2, dim, keepdim=True)
        return x / with_gradient_of(norm.clamp(min=eps), norm)

    a, b = torch.broadcast_tensors(a, b)
    return (direction(a) * direction(b)).sum(dim)


@rewrites("norm_except_dim")
def norm_except_dim(v: Tensor, order: int, dim: int) -> Tensor:
    axes: Any = None if dim == -1 else [axis for axis in range(v.dim()) if axis != dim % v.dim()]
    return v.abs() if axes == [] else torch.linalg.vector_norm(v, order, axes, keepdim=dim != -1)


rewrites("_weight_norm")(lambda v, length, dim: v * (length / norm_except_dim(v, 2, dim)))

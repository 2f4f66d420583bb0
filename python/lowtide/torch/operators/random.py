"""Dropout and random numbers. They come from lowtide's generator, so that recomputing draws the same ones."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lowtide.torch.operators.builder import Builder, Operand, Unsupported, Value
from lowtide.torch.operators.table import rewrites, translates

_SELU_SATURATION = 1.7580993408473766


def _dropped(g: Builder, x: str, share: float) -> str:
    return g.op("Dropout", x, g.number(share, torch.float32), g.number(True, torch.bool))


@translates("dropout")
def dropout(g: Builder, x: Value, share: float, training: bool) -> str:
    return _dropped(g, x, share) if training and share else x


@translates("feature_dropout")
def feature_dropout(g: Builder, x: Value, share: float, training: bool) -> str:
    if not (training and share):
        return x
    ones = g.op("Expand", g.number(1), g.op("Shape", x, end=2))
    return g.op("Mul", x, g.unsqueeze(_dropped(g, ones, share), *range(2, x.rank)))


def alpha_dropout(by_channel: bool, x: Tensor, share: float, training: bool) -> Tensor:
    if not training or share in (0, 1):
        return x * 0 if training and share else x
    shape = [*x.shape[:2], *[1] * (x.dim() - 2)] if by_channel else x.shape
    gain = ((_SELU_SATURATION**2 * share + 1) * (1 - share)) ** -0.5
    kept = torch.rand(shape, device=x.device) >= share
    return (torch.where(kept, x, -_SELU_SATURATION) + _SELU_SATURATION * share) * gain


rewrites("alpha_dropout")(partial(alpha_dropout, False))
rewrites("feature_alpha_dropout")(partial(alpha_dropout, True))


def _uniform(g: Builder, like: Any, generator: object) -> str:
    """In float32, from 0 up to 1."""
    if generator is not None:
        raise Unsupported("random numbers cannot come from a torch.Generator", "leave the generator out")
    shape = g.op("Shape", like) if isinstance(like, Value) and like.shape == g.shape else g.ints(g.shape)
    return g.op("RandomUniformLike", g.op("Expand", g.number(0, torch.float32), shape))


def _scaled(g: Builder, y: str, scale: Operand, shift: Operand) -> str:
    y = g.op("Add", g.op("Mul", y, g.cast(scale, torch.float32)), g.cast(shift, torch.float32))
    return g.detach(g.op("Cast", y, to=g.dtype))


def _normal(g: Builder, like: Any, generator: object) -> str:
    """By the Box-Muller transform."""
    number = partial(g.number, dtype=torch.float32)
    logarithm = g.op("Log", g.op("Sub", number(1), _uniform(g, like, generator)))
    angle = g.op("Mul", _uniform(g, like, generator), number(2 * math.pi))
    return g.op("Mul", g.op("Sqrt", g.op("Mul", logarithm, number(-2))), g.op("Cos", angle))


@translates("rand", "rand_like", "uniform", "uniform_")
def uniform(g: Builder, like: Any, low: float = 0, high: float = 1, *, generator: object = None) -> str:
    return _scaled(g, _uniform(g, like, generator), high - low, low)


@translates("randn", "randn_like", "normal_", "normal_functional")
def normal_like(g: Builder, like: Any, mean: Operand = 0, deviation: Operand = 1, *, generator: object = None) -> str:
    return _scaled(g, _normal(g, like, generator), deviation, mean)


@translates("normal")
def normal(g: Builder, mean: Operand, deviation: Operand, *_: Any, generator: object = None) -> str:
    return normal_like(g, mean, mean, deviation, generator=generator)


@translates("bernoulli", "bernoulli_")
def bernoulli(g: Builder, x: Value, chance: Operand | None = None, *, generator: object = None) -> str:
    drawn = g.op("Less", _uniform(g, x, generator), g.cast(x if chance is None else chance, torch.float32))
    g.depends.pop(drawn, None)
    return g.op("Cast", drawn, to=g.dtype)

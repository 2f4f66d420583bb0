"""Dropout and random numbers. They come from lowtide's generator, so that recomputing draws the same ones."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .builder import Builder, Operand, Unsupported, Value
from .intrinsics import checked
from .table import rewrites, translates

_SELU_SATURATION = 1.7580993408473766


def _dropped(g: Builder, x: str, share: float) -> str:
    return g.draw("Dropout", x, g.number(share, torch.float32), g.number(True, torch.bool))


@translates("dropout")
def dropout(g: Builder, x: Value, share: float, training: bool) -> str:
    return _dropped(g, x, share) if training and share else x


translates("lowtide::dropped")(_dropped)


@translates("feature_dropout")
def feature_dropout(g: Builder, x: Value, share: float, training: bool) -> str:
    if not (training and share):
        return x
    ones = g.op("Expand", g.number(1), g.op("Shape", x, end=2))
    return g.op("Mul", x, g.unsqueeze(_dropped(g, ones, share), *range(2, x.rank)))


def alpha_dropout(by_channel: bool, x: Tensor, share: float, training: bool) -> Tensor:
    """The mask comes from a Dropout node, so that it is all ones when the file is run in evaluation mode."""
    if not training or share in (0, 1):
        return F.dropout(x, share, training)
    shape = [*x.shape[:2], *[1] * (x.dim() - 2)] if by_channel else x.shape
    mask = F.dropout(torch.ones(shape, dtype=torch.float32, device=x.device), share)
    gain = ((_SELU_SATURATION**2 * share + 1) * (1 - share)) ** -0.5
    shifted = (torch.where(mask > 0, x, -_SELU_SATURATION) + _SELU_SATURATION * share) * gain
    return torch.where(mask == 1, x, shifted)


rewrites("alpha_dropout")(partial(alpha_dropout, False))
rewrites("feature_alpha_dropout")(partial(alpha_dropout, True))


def _working_type(g: Builder) -> torch.dtype:
    return torch.promote_types(g.dtype, torch.float32)


def _uniform(g: Builder, like: Any, generator: object) -> str:
    """Uniform numbers in [0, 1), in the working type. One draw has 24 bits, so float64 takes two."""
    if generator is not None:
        raise Unsupported("random numbers cannot come from a torch.Generator", "leave the generator out")
    shape = g.op("Shape", like) if isinstance(like, Value) and like.shape == g.shape else g.ints(g.shape)
    zeros = g.op("Expand", g.number(0, torch.float32), shape)
    if g.dtype != torch.float64:
        return g.draw("RandomUniformLike", zeros)
    coarse, fine = (g.op("Cast", g.draw("RandomUniformLike", zeros), to=torch.float64) for _ in range(2))
    return g.op("Add", coarse, g.times(fine, 2.0**-24))


def _scaled(g: Builder, y: str, scale: Operand, shift: Operand) -> str:
    working = _working_type(g)
    return g.op("Add", g.op("Mul", y, g.cast(scale, working)), g.cast(shift, working))


@translates("rand", "rand_like", "uniform")
def uniform(g: Builder, like: Any, low: float = 0, high: float = 1, *, generator: object = None) -> str:
    """No number reaches `high`, not even once it is rounded to the result's type."""
    if low > high:
        raise Unsupported(f"a uniform distribution cannot go from {low} down to {high}", "swap the two")
    number = partial(g.number, dtype=_working_type(g))
    y = _uniform(g, like, generator)
    if g.dtype.itemsize == 2:
        steps = number(2 / torch.finfo(g.dtype).eps)
        y = g.op("Div", g.op("Floor", g.op("Mul", y, steps)), steps)
    ends = torch.tensor([high, low], dtype=g.dtype, device="cpu")
    y = g.op("Min", _scaled(g, y, high - low, low), number(ends[0].nextafter(ends[1]).item()))
    return g.op("Cast", y, to=g.dtype)


@translates("randn", "randn_like", "normal_", "normal_functional")
def normal_like(g: Builder, like: Any, mean: Operand = 0, deviation: Operand = 1, *, generator: object = None) -> str:
    """Normal numbers, by the Box-Muller transform."""
    number = partial(g.number, dtype=_working_type(g))
    logarithm = g.op("Log", g.op("Sub", number(1), _uniform(g, like, generator)))
    angle = g.op("Mul", _uniform(g, like, generator), number(2 * math.pi))
    y = g.op("Mul", g.op("Sqrt", g.op("Mul", logarithm, number(-2))), g.op("Cos", angle))
    if isinstance(deviation, Value):
        # Multiplying by the sign keeps its check in the graph. It changes no result: the sign is 1, or the deviation 0.
        sign = Value(g.op("Sign", g.cast(deviation, _working_type(g))), deviation.example.to(_working_type(g)))
        y = g.op("Mul", y, checked(g, sign, 0, 1, "the sign of a standard deviation"))
    elif deviation < 0:
        raise Unsupported(f"a standard deviation cannot be {deviation}", "make it positive")
    return g.detach(g.op("Cast", _scaled(g, y, deviation, mean), to=g.dtype))


@translates("normal")
def normal(g: Builder, mean: Operand, deviation: Operand, *_: Any, generator: object = None) -> str:
    return normal_like(g, mean, mean, deviation, generator=generator)


@translates("bernoulli")
def bernoulli(g: Builder, x: Value, chance: Operand | None = None, *, generator: object = None) -> str:
    chance, working = x if chance is None else chance, _working_type(g)
    threshold = g.cast(chance, working)
    if isinstance(chance, Value):
        threshold = checked(g, Value(threshold, chance.example.to(working), chance.origin), 0, 1, "the probability")
    elif not 0 <= chance <= 1:
        raise Unsupported(f"a probability cannot be {chance}", "keep it from 0 to 1")
    drawn = g.op("Less", _uniform(g, x, generator), threshold)
    g.depends.pop(drawn, None)
    return g.op("Cast", drawn, to=g.dtype)


@rewrites("rrelu")
def rrelu(x: Tensor, lower: float, upper: float, training: bool, generator: torch.Generator | None) -> Tensor:
    middle = (lower + upper) / 2
    if not training:
        return F.leaky_relu(x, middle)
    slope = torch.empty_like(x).uniform_(lower, upper, generator=generator)
    # A Dropout of 1 gives 0 or 2 in training, and 1 only when the file is run in evaluation mode.
    evaluates = F.dropout(torch.ones((), device=x.device)) == 1
    return torch.where(x > 0, x, x * slope.masked_fill(evaluates, middle))

"""Elementwise functions that ONNX lacks, built from those that it has.

A formula that keeps its digits everywhere has branches. Differentiating it would multiply the zero gradient of a
branch that is not taken by that branch's infinite slope, so each function states PyTorch's derivative instead.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from .intrinsics import with_gradient_of
from .table import rewrites, translates


def with_derivatives(value: Tensor, *slopes: tuple[Tensor, Tensor]) -> Tensor:
    """`value`, with derivatives in closed form. Each pair is an operand and the derivative with respect to it."""
    return with_gradient_of(value, functools.reduce(operator.add, (x * slope.detach() for x, slope in slopes)))


def in_compute_type(*operands: Tensor | float) -> list[Tensor]:
    """The operands as tensors of the type to compute in, which is float32 unless the result is float64."""
    first, last = operands[0], operands[-1]
    dtype = torch.promote_types(torch.result_type(first, last), torch.float32)
    device = next(x.device for x in operands if isinstance(x, Tensor))
    return [x.to(dtype) if isinstance(x, Tensor) else torch.full((), x, dtype=dtype, device=device) for x in operands]


def _real_function(*names: str) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """Registers a rewrite whose operands all go through `in_compute_type` first."""

    def enter(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        rewrites(*names)(lambda *operands: function(*in_compute_type(*operands)))
        return function

    return enter


# ---- Logarithms and powers ----


def _logarithm(base: float, x: Tensor) -> Tensor:
    """A logarithm that is exact at powers of the base, since it is often rounded down to choose a pyramid's level."""
    y = x.log() / math.log(base)
    whole = y.round()
    return with_gradient_of(torch.where(base**whole == x, whole, y), y)


_real_function("log2")(functools.partial(_logarithm, 2.0))
_real_function("log10")(functools.partial(_logarithm, 10.0))
_real_function("exp2")(lambda x: 2.0**x)


@_real_function("log1p")
def log1p(x: Tensor) -> Tensor:
    """The factor x / ((1 + x) - 1) undoes the rounding of 1 + x."""
    rounded = 1 + x
    plain = rounded.log()
    value = torch.where(x.abs() < 1, plain * (x / (rounded - 1)), plain)
    return with_gradient_of(torch.where(rounded == 1, x, value), plain)


@_real_function("expm1")
def expm1(x: Tensor) -> Tensor:
    power = x.exp()
    return with_gradient_of(torch.where(x.abs() < 1, (x / 2).tanh() * (power + 1), power - 1), power)


def _times_logarithm(x: Tensor, logarithm: Tensor, argument: Tensor) -> Tensor:
    """x * logarithm, but 0 where x is 0. `argument` is what the logarithm was taken of."""
    value = torch.where((x == 0) & ~argument.isnan(), 0, x * logarithm)
    flat = (x == 0) & (argument <= 0)
    return with_derivatives(value, (x, logarithm.masked_fill(flat, 0)), (argument, x / argument))


@_real_function("xlogy")
def xlogy(x: Tensor, y: Tensor) -> Tensor:
    return _times_logarithm(x, y.log(), y)


@_real_function("special_xlog1py")
def xlog1py(x: Tensor, y: Tensor) -> Tensor:
    return _times_logarithm(x, y.log1p(), 1 + y)


@_real_function("special_entr")
def entropy(x: Tensor) -> Tensor:
    value = torch.where(x < 0, -math.inf, torch.where(x == 0, 0, -x * x.log()))
    return with_derivatives(value, (x, -1 - x.log()))


@rewrites("logit")
def logit(x: Tensor, margin: float | None) -> Tensor:
    (x,) = in_compute_type(x)
    clamps = margin is not None and margin >= 0
    if margin is not None and clamps:
        x = x.clamp(margin, 1 - margin)
    slope = 1 / (x * (1 - x))
    slope = slope if clamps else slope.masked_fill((x < 0) | (x > 1), math.nan)
    return with_derivatives((x / (1 - x)).log(), (x, slope))


# ---- The complementary error function ----


def _fit_scaled_erfc(degree: int) -> list[float]:
    """A polynomial in 2t - 1 for exp(x * x) * erfc(x) / t, where t = 2 / (2 + x). The highest power comes first."""

    def scaled(points: Any) -> Any:
        t = (torch.from_numpy(points) + 1) / 2
        return (torch.special.erfcx(2 / t - 2) / t).numpy()

    return chebyshev.cheb2poly(chebyshev.chebinterpolate(scaled, degree))[::-1].tolist()


_SCALED_ERFC = {torch.float32: _fit_scaled_erfc(10), torch.float64: _fit_scaled_erfc(26)}


@_real_function("erfc")
def erfc(x: Tensor) -> Tensor:
    size = x.abs().clamp(max=30)  # beyond that, even float64 underflows
    t = 2 / (2 + size)
    point = 2 * t - 1
    first, second, *rest = _SCALED_ERFC[x.dtype]
    series = functools.reduce(lambda total, term: total * point + term, rest, first * point + second)
    # The exponential would amplify the rounding of a square, so most of the square is taken exactly.
    coarse = (size * 64).round() / 64
    tail = (-coarse * coarse).exp() * (((coarse - size) * (coarse + size)).exp() * t * series)
    return with_gradient_of(torch.where(x < 0, 2 - tail, tail), -x.erf())


# ---- Geometry ----


def _is_negative(x: Tensor) -> Tensor:
    """The sign bit, which is set for -0 too."""
    return (x < 0) | (1 / x < 0)


def _longer_and_ratio(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The larger magnitude, and the smaller one divided by it. Two zeros have the ratio 0, and two infinities 1."""
    longer, shorter = torch.maximum(a.abs(), b.abs()), torch.minimum(a.abs(), b.abs())
    return longer, torch.where(longer == shorter, longer.sign(), shorter / longer)


@_real_function("atan2")
def atan2(y: Tensor, x: Tensor) -> Tensor:
    angle = _longer_and_ratio(x, y)[1].atan()
    angle = torch.where(y.abs() > x.abs(), math.pi / 2 - angle, angle)
    angle = torch.where(_is_negative(x), math.pi - angle, angle)
    square = x * x + y * y
    inverse = (1 / square).masked_fill(square == 0, 0)
    return with_derivatives(torch.where(_is_negative(y), -angle, angle), (y, x * inverse), (x, -y * inverse))


@_real_function("hypot")
def hypot(a: Tensor, b: Tensor) -> Tensor:
    longer, ratio = _longer_and_ratio(a, b)
    value = torch.where(a.isinf() | b.isinf(), math.inf, longer * (1 + ratio * ratio).sqrt())
    return with_derivatives(value, (a, a / value), (b, b / value))


@_real_function("sinc")
def sinc(x: Tensor) -> Tensor:
    angle = x * math.pi
    slope = (angle * angle.cos() - angle.sin()) / angle / x
    return with_derivatives(torch.where(x == 0, 1, angle.sin() / angle), (x, slope.masked_fill(x == 0, 0)))


# ---- Others ----


@rewrites("lerp")
def lerp(start: Tensor, end: Tensor, weight: Tensor | float) -> Tensor:
    """Interpolates from the nearer end, so that the weights 0 and 1 give the ends exactly."""
    start, weight, end = in_compute_type(start, weight, end)
    span = end - start
    value = torch.where(weight.abs() < 0.5, start + weight * span, end - span * (1 - weight))
    return with_derivatives(value, (start, 1 - weight), (end, weight), (weight, span))


translates("round.decimals")(lambda *_, decimals: NotImplemented)


@rewrites("round.decimals")
def round_to_decimals(x: Tensor, *, decimals: int) -> Tensor:
    (x,), scale = in_compute_type(x), 10.0 ** abs(decimals)
    return (x / scale).round() * scale if decimals < 0 else (x * scale).round() / scale

"""Elementwise arithmetic, comparisons and logic."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lowtide.torch.operators.builder import Builder, Operand, Value
from lowtide.torch.operators.table import rewrites, translates


def direct(op: str) -> Callable[..., str]:
    return lambda g, *operands: g.op(op, *map(g.cast, operands))


def _rounding(op: str) -> Callable[..., str]:
    return lambda g, x: g.op(op, x) if x.dtype.is_floating_point else x


def _extreme(op: str, for_booleans: str) -> Callable[..., str]:
    return lambda g, a, b: direct(for_booleans if g.dtype == torch.bool else op)(g, a, b)


def _bitwise(op: str) -> Callable[..., str]:
    return lambda g, *operands: direct(op if g.dtype == torch.bool else f"Bitwise{op}")(g, *operands)


def _comparison(op: str) -> Callable[..., str]:
    def compare(g: Builder, a: Operand, b: Operand) -> str:
        dtype = torch.result_type(*(x.example if isinstance(x, Value) else x for x in (a, b)))
        dtype = torch.int32 if dtype == torch.bool else dtype
        return _as_result(g, g.op(op, g.cast(a, dtype), g.cast(b, dtype)))

    return compare


def _logical(op: str) -> Callable[..., str]:
    return lambda g, *operands: _as_result(g, g.op(op, *(g.cast(x, torch.bool) for x in operands)))


def _as_result(g: Builder, truth: str) -> str:
    """In place, a comparison keeps its operand's type."""
    g.depends.pop(truth, None)
    return truth if g.dtype == torch.bool else g.op("Cast", truth, to=g.dtype)


for _op in ("Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Erf", "Exp", "Log", "Neg"):
    translates(_op.lower())(direct(_op))
for _op in ("Pow", "Reciprocal", "Sign", "Sin", "Sinh", "Sqrt", "Tan"):
    translates(_op.lower())(direct(_op))
for _op in ("Ceil", "Floor", "Round"):
    translates(_op.lower())(_rounding(_op))
for _op in ("And", "Or", "Xor", "Not"):
    translates(f"bitwise_{_op.lower()}", f"__{_op.lower()}__")(_bitwise(_op))
    translates(f"logical_{_op.lower()}")(_logical(_op))
for _name, _op in dict(eq="Equal", lt="Less", le="LessOrEqual", gt="Greater", ge="GreaterOrEqual").items():
    translates(_name)(_comparison(_op))
translates("sgn")(direct("Sign"))
translates("maximum", "max.other")(_extreme("Max", "Or"))
translates("minimum", "min.other")(_extreme("Min", "And"))
translates("mul")(_extreme("Mul", "And"))


@translates("ne")
def ne(g: Builder, a: Operand, b: Operand) -> str:
    return _logical("Not")(g, Value(_comparison("Equal")(g, a, b), g.result))


@translates("add")
def add(g: Builder, a: Operand, b: Operand, scale: float = 1, *, alpha: float = 1) -> str:
    return g.op("Or" if g.dtype == torch.bool else "Add", g.cast(a), g.times(g.cast(b), scale * alpha))


@translates("sub")
def sub(g: Builder, a: Operand, b: Operand, scale: float = 1, *, alpha: float = 1) -> str:
    return g.op("Sub", g.cast(a), g.times(g.cast(b), scale * alpha))


@translates("rsub")
def rsub(g: Builder, a: Operand, b: Operand, scale: float = 1, *, alpha: float = 1) -> str:
    return sub(g, b, a, scale, alpha=alpha)


@translates("div", "true_divide")
def div(g: Builder, a: Operand, b: Operand, *, rounding_mode: str | None = None) -> str:
    dividend, divisor = g.cast(a), g.cast(b)
    if not g.dtype.is_floating_point:
        if rounding_mode == "floor":
            dividend = g.op("Sub", dividend, g.op("Mod", dividend, divisor))
        return g.op("Div", dividend, divisor)
    quotient = g.op("Div", dividend, divisor)
    if rounding_mode == "floor":
        # 1.0 // 0.1 is 9, though the quotient rounds to 10.
        return g.detach(g.op("Round", g.op("Div", g.op("Sub", dividend, remainder(g, a, b)), divisor)))
    return trunc(g, Value(quotient, g.result)) if rounding_mode else quotient


@translates("floor_divide")
def floor_divide(g: Builder, a: Operand, b: Operand) -> str:
    return div(g, a, b, rounding_mode="floor")


@translates("trunc")
def trunc(g: Builder, x: Value) -> str:
    return g.op("Mul", g.op("Sign", x), g.op("Floor", g.op("Abs", x))) if x.dtype.is_floating_point else x


@translates("fmod")
def fmod(g: Builder, a: Operand, b: Operand) -> str:
    return g.op("Mod", g.cast(a), g.cast(b), fmod=1)


@translates("remainder")
def remainder(g: Builder, a: Operand, b: Operand) -> str:
    divisor = g.cast(b)
    if not g.dtype.is_floating_point:
        return g.op("Mod", g.cast(a), divisor)
    rest = fmod(g, a, b)
    wrong_sign = g.op("Less", g.op("Mul", g.op("Sign", rest), divisor), g.number(0))
    return g.op("Where", wrong_sign, g.op("Add", rest, divisor), rest)


@translates("square")
def square(g: Builder, x: Value) -> str:
    return g.op("Mul", *[g.cast(x)] * 2)


@translates("rsqrt")
def rsqrt(g: Builder, x: Value) -> str:
    return g.op("Reciprocal", g.op("Sqrt", g.cast(x)))


@translates("isnan")
def isnan(g: Builder, x: Value) -> str:
    return g.op("IsNaN", x) if x.dtype.is_floating_point else g.filled(False, x.shape)


@translates("isinf")
def isinf(g: Builder, x: Value) -> str:
    return g.op("IsInf", x) if x.dtype.is_floating_point else g.filled(False, x.shape)


@translates("where")
def where(g: Builder, condition: Value, *choices: Operand) -> Any:
    return g.where(g.cast(condition, torch.bool), *map(g.cast, choices)) if choices else NotImplemented


@translates("masked_fill")
def masked_fill(g: Builder, x: Value, mask: Value, value: Operand) -> str:
    return g.where(mask, g.cast(value), x)


@functools.cache
def _share_at_bound(bound_is_tensor: bool) -> float:
    """How much of the gradient an element gets that lies on a clamp's bound. PyTorch's versions differ."""
    with torch.inference_mode(False), torch.enable_grad():
        zero = torch.zeros((), device="cpu")
        shares = zero.clone().requires_grad_().clamp(min=zero if bound_is_tensor else 0).grad_fn(zero + 1)
    return (shares[0] if isinstance(shares, tuple) else shares).item()


@translates("clamp", "clip")
def clamp(g: Builder, x: Value, low: Operand | None, high: Operand | None) -> str:
    """Clip has a gradient of its own at the bounds, where clamped data often lie."""
    y = g.cast(x)
    for bound, beyond, extreme in ((low, "Less", "Max"), (high, "Greater", "Min")):
        if bound is None:
            continue
        share, limit = _share_at_bound(isinstance(bound, Value)), g.cast(bound)
        if share == 0.5:
            y = g.op(extreme, y, limit)
        else:
            y = g.op("Where", g.op(beyond if share else f"{beyond}OrEqual", y, limit), limit, y)
    return y


translates("clamp_min")(lambda g, x, low: clamp(g, x, low, None))
translates("clamp_max")(lambda g, x, high: clamp(g, x, None, high))

rewrites("log2")(lambda x: x.log() / math.log(2))
rewrites("log10")(lambda x: x.log() / math.log(10))
rewrites("exp2")(lambda x: 2.0**x)
rewrites("erfc")(lambda x: 1 - x.erf())
rewrites("hypot")(lambda a, b: (a * a + b * b).sqrt())
rewrites("lerp")(lambda start, end, weight: start + weight * (end - start))
rewrites("fmax")(lambda a, b: torch.where(b.isnan() | (a >= b), a, b))
rewrites("fmin")(lambda a, b: torch.where(b.isnan() | (a <= b), a, b))
translates("round.decimals")(lambda *_: NotImplemented)


@rewrites("round.decimals")
def round_to_decimals(x: Tensor, *, decimals: int) -> Tensor:
    return (x * 10.0**decimals).round() / 10.0**decimals


@rewrites("log1p")
def log1p(x: Tensor) -> Tensor:
    """The series keeps the digits that 1 + x would lose."""
    return torch.where(x.abs() < 0.01, x * (1 - x * (1 / 2 - x * (1 / 3 - x / 4))), (1 + x).log())


@rewrites("expm1")
def expm1(x: Tensor) -> Tensor:
    return torch.where(x.abs() < 0.01, x * (1 + x * (1 / 2 + x * (1 / 6 + x / 24))), x.exp() - 1)


@rewrites("atan2")
def atan2(y: Tensor, x: Tensor) -> Tensor:
    steep, half_turn = y.abs() > x.abs(), torch.where(y < 0, -math.pi, math.pi)
    larger = torch.where(steep, y, x)
    angle = (torch.where(steep, x, y) / larger.masked_fill(larger == 0, 1)).atan()
    return torch.where(steep, half_turn / 2 - angle, torch.where(x < 0, angle + half_turn, angle))

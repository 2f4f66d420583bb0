"""Elementwise arithmetic, comparisons and logic."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .builder import Builder, Operand, Unsupported, Value
from .intrinsics import checked, with_gradient_of
from .symbolic import at_example
from .table import rewrites, translates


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
        dtype = torch.result_type(*(x.example if isinstance(x, Value) else at_example(x) for x in (a, b)))
        dtype = torch.int32 if dtype == torch.bool else dtype
        return _as_result(g, g.op(op, g.cast(a, dtype), g.cast(b, dtype)))

    return compare


def _logical(op: str) -> Callable[..., str]:
    return lambda g, *operands: _as_result(g, g.op(op, *(g.cast(x, torch.bool) for x in operands)))


def _as_result(g: Builder, truth: str) -> str:
    """Casts a boolean to the result's type, because an in-place comparison keeps its operand's type."""
    g.depends.pop(truth, None)
    return truth if g.dtype == torch.bool else g.op("Cast", truth, to=g.dtype)


for _op in ("Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Erf", "Exp", "Log", "Neg"):
    translates(_op.lower())(direct(_op))
for _op in ("Reciprocal", "Sin", "Sinh", "Sqrt", "Tan"):
    translates(_op.lower())(direct(_op))
for _op in ("Ceil", "Floor", "Round"):
    translates(_op.lower())(_rounding(_op))
for _op in ("And", "Or", "Xor", "Not"):
    translates(f"bitwise_{_op.lower()}")(_bitwise(_op))
    translates(f"logical_{_op.lower()}")(_logical(_op))
for _op in ("And", "Or", "Xor"):
    translates(f"__{_op.lower()}__")(_bitwise(_op))
for _name, _op in dict(eq="Equal", lt="Less", le="LessOrEqual", gt="Greater", ge="GreaterOrEqual").items():
    translates(_name)(_comparison(_op))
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


@translates("sign", "sgn")
def sign(g: Builder, x: Value) -> str:
    if g.dtype == torch.bool:
        return x
    y = g.op("Sign", x)
    return g.op("Where", g.op("IsNaN", x), g.number(0), y) if g.dtype.is_floating_point else y


def _divisor(g: Builder, b: Operand) -> str:
    """The divisor in the result's type. An integer 0 is an error, as in PyTorch."""
    if g.dtype.is_floating_point:
        return g.cast(b)
    if not isinstance(b, Value):
        if torch.tensor(at_example(b), device="cpu").to(g.dtype) == 0:
            raise Unsupported("an integer is divided by zero", "divide by another number")
        return g.cast(b)
    zeros = Value(g.op("Equal", g.cast(b), g.number(0)), b.example.bool())
    none = checked(g, zeros, 0, 0, "an integer is divided by zero: the count of zero divisors")
    return g.op("Add", g.cast(b), g.op("Cast", none, to=g.dtype))


def _has_other_sign(g: Builder, rest: str, divisor: str) -> str:
    return g.op("Less", g.op("Mul", g.op("Sign", rest), g.op("Sign", divisor)), g.number(0))


def _floored_quotient(g: Builder, dividend: str, divisor: str) -> str:
    """Floor division, computed from the remainder: 1.0 // 0.1 is 9, although the quotient rounds to 10."""
    quotient = g.op("Div", dividend, divisor)
    if g.dtype.is_floating_point:
        rest = g.op("Mod", dividend, divisor, fmod=1)
        whole = g.op("Round", g.op("Div", g.op("Sub", dividend, rest), divisor))
        quotient = g.op("Where", g.op("Equal", divisor, g.number(0)), quotient, whole)
    else:
        rest = g.op("Sub", dividend, g.op("Mul", quotient, divisor))
    return g.op("Sub", quotient, g.op("Cast", _has_other_sign(g, rest, divisor), to=g.dtype))


@translates("div", "true_divide")
def div(g: Builder, a: Operand, b: Operand, *, rounding_mode: str | None = None) -> str:
    dividend, divisor = g.cast(a), _divisor(g, b)
    if rounding_mode == "floor":
        return g.detach(_floored_quotient(g, dividend, divisor))
    quotient = g.op("Div", dividend, divisor)
    return trunc(g, Value(quotient, g.result)) if rounding_mode else quotient


@translates("floor_divide")
def floor_divide(g: Builder, a: Operand, b: Operand) -> str:
    return div(g, a, b, rounding_mode="floor")


@translates("trunc")
def trunc(g: Builder, x: Value) -> str:
    return g.op("Mul", g.op("Sign", x), g.op("Floor", g.op("Abs", x))) if x.dtype.is_floating_point else x


@translates("fmod")
def fmod(g: Builder, a: Operand, b: Operand) -> str:
    """PyTorch takes the divisor's gradient from the rounded quotient, which may be 1 more than the exact one."""
    dividend, divisor = g.cast(a), _divisor(g, b)
    y = g.op("Mod", dividend, divisor, fmod=1)
    if not g.depends.get(divisor):
        return y
    multiple = g.op("Mul", divisor, g.detach(div(g, a, b, rounding_mode="trunc")))
    return g.with_gradient_of(g.op("Sub", dividend, multiple), y)


@translates("remainder")
def remainder(g: Builder, a: Operand, b: Operand) -> str:
    divisor = _divisor(g, b)
    if not g.dtype.is_floating_point:
        return g.op("Mod", g.cast(a), divisor)
    rest = g.op("Mod", g.cast(a), divisor, fmod=1)
    return g.op("Where", _has_other_sign(g, rest, divisor), g.op("Add", rest, divisor), rest)


@translates("square")
def square(g: Builder, x: Value) -> str:
    return g.op("Mul", *[g.cast(x)] * 2)


@translates("rsqrt")
def rsqrt(g: Builder, x: Value) -> str:
    return g.op("Reciprocal", g.op("Sqrt", g.cast(x)))


@translates("pow")
def power(g: Builder, base: Operand, exponent: Operand) -> str:
    """As in PyTorch, the exponent -0.5 takes a root, which differs from a power at -0 and at -inf."""
    if not (g.dtype.is_floating_point or isinstance(exponent, Value)) and exponent < 0:
        raise Unsupported("an integer has no negative power", "convert it with .float()")
    y = direct("Pow")(g, base, exponent)
    return g.with_gradient_of(y, rsqrt(g, base)) if isinstance(base, Value) and exponent == -0.5 else y


@translates("isnan")
def isnan(g: Builder, x: Value) -> str:
    return g.op("IsNaN", x) if x.dtype.is_floating_point else g.filled(False, x.shape)


@translates("isinf")
def isinf(g: Builder, x: Value) -> str:
    return g.op("IsInf", x) if x.dtype.is_floating_point else g.filled(False, x.shape)


@translates("where")
def where(g: Builder, condition: Value, *choices: Operand) -> Any:
    return g.where(g.cast(condition, torch.bool), *map(g.cast, choices)) if choices else NotImplemented


def _require_fit(g: Builder, number: Operand | None) -> None:
    """PyTorch refuses to store a number that overflows the type, such as -1e9 in float16."""
    if number is None or isinstance(number, Value):
        return
    try:
        torch.full([2], at_example(number), dtype=g.dtype, device="cpu")
    except RuntimeError as error:
        raise Unsupported(f"{number} overflows {g.dtype}", "use a number that the type holds") from error


@translates("masked_fill")
def masked_fill(g: Builder, x: Value, mask: Value, value: Operand) -> str:
    _require_fit(g, value)
    return g.where(mask, g.cast(value), x)


@functools.cache
def _share_at_bound(bound_is_tensor: bool) -> float:
    """How much of the gradient an element gets that lies on a clamp's bound. PyTorch's versions differ."""
    with torch.inference_mode(False), torch.enable_grad():
        zero = torch.zeros((), device="cpu")
        shares = zero.clone().requires_grad_().clamp(min=zero if bound_is_tensor else 0).grad_fn(zero + 1)
    return (shares[0] if isinstance(shares, tuple) else shares).item()


def clip(g: Builder, x: str, low: str | None, high: str | None, *, open_bounds: bool = False) -> str:
    """With `open_bounds`, an element that lies on a bound gets no gradient."""
    return g.op("Clip", x, low, high, **({"__open_bounds": 1} if open_bounds else {}))


@translates("clamp", "clip")
def clamp(g: Builder, x: Value, low: Operand | None, high: Operand | None) -> str:
    has_tensor = isinstance(low, Value) or isinstance(high, Value)
    share = _share_at_bound(has_tensor)
    if has_tensor and share != 0.5:
        return NotImplemented
    for bound in () if g.dtype.is_floating_point else (low, high):
        _require_fit(g, bound)
    y = g.cast(x)
    if low is not None:
        y = g.op("Max", y, g.cast(low)) if share == 0.5 else clip(g, y, g.cast(low), None, open_bounds=not share)
    if high is not None:  # a separate Clip, since the library would take a single one from 0 to 6 for a ReLU6
        y = g.op("Min", y, g.cast(high)) if share == 0.5 else clip(g, y, None, g.cast(high), open_bounds=not share)
    return y


@rewrites("clamp", "clip")
def clamp_between_tensors(x: Tensor, low: Tensor | None, high: Tensor | None) -> Tensor:
    value = x if low is None else torch.maximum(x, low)
    value = value if high is None else torch.minimum(value, high)
    if not value.is_floating_point():
        return value
    # Where an operand is NaN, or equal bounds lie above x, PyTorch gives no operand a gradient.
    if high is None:
        chosen = torch.where(x >= low, x, torch.where(x < low, low, 0))
    elif low is None:
        chosen = torch.where(x <= high, x, torch.where(x > high, high, 0))
    else:
        bound = torch.where((x > high) | (high < low), high, torch.where((x < low) & (low < high), low, 0))
        chosen = torch.where((x >= low) & (x <= high), x, bound)
    return with_gradient_of(value, chosen.to(value.dtype))


rewrites("clamp_min")(lambda x, low: x.clamp(min=low))
rewrites("clamp_max")(lambda x, high: x.clamp(max=high))
rewrites("fmax")(lambda a, b: torch.where(b.isnan() | (a >= b), a, b))
rewrites("fmin")(lambda a, b: torch.where(b.isnan() | (a <= b), a, b))

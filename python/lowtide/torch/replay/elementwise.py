"""Fused elementwise expressions, and the counter-based random numbers of dropout."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .steps import Box, Step, working_type


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


def _subtract(a: Tensor, b: Tensor) -> Tensor:
    return a ^ b if a.dtype == torch.bool else a - b


FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{
        name.upper(): getattr(torch, name)
        for name in (
            *("neg", "abs", "floor", "ceil", "round", "sqrt", "exp", "expm1", "log", "sigmoid", "tanh", "erf"),
            *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"),
            *("add", "mul", "fmod", "pow"),
        )
    },
    "CAST": lambda x: x,  # `expression` converts the result of every term to its type
    "SIGN": lambda x: x.sign().where(x == x, x),
    "SOFTPLUS": F.softplus,
    "SWISH": F.silu,
    "HARD_SWISH": F.hardswish,
    "GELU": F.gelu,
    "NOT": torch.bitwise_not,
    "SUB": _subtract,
    "DIV": _divide,
    "MOD": torch.remainder,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
    "LEAKY": lambda a, b: torch.where(a > 0, a, a * b),
    "GATE": lambda a, b: torch.ops.aten.threshold_backward(a, b, 0),
    "SURROGATE": lambda a, _: a,
    "AND": torch.bitwise_and,
    "OR": torch.bitwise_or,
    "XOR": torch.bitwise_xor,
    "SHIFT_LEFT": torch.bitwise_left_shift,
    "SHIFT_RIGHT": torch.bitwise_right_shift,
    "EQUAL": torch.eq,
    "LESS": torch.lt,
    "LESS_EQUAL": torch.le,
    "SELECT": torch.where,
}


def _typed(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Rounds to the type, but keeps the rounded value of a 16-bit float in float32."""
    return x if x.dtype == dtype else x.to(dtype).to(working_type(dtype))


def expression(step: Step, *operands: Tensor) -> Tensor:
    attributes = step.node.attributes
    sources = attributes["operands"]
    last_term = {source: place // 3 for place, source in enumerate(sources)}
    final = len(attributes["functions"]) - 1
    values = dict(enumerate(operands))
    for term, (function, dtype) in enumerate(zip(attributes["functions"], attributes["types"], strict=True)):
        read = [source for source in sources[3 * term : 3 * term + 3] if source >= 0]
        value = FUNCTIONS[function](*(values[source] for source in read))
        for source in read:
            if last_term[source] == term:
                values.pop(source, None)
        if term < final:  # the last term is converted when it is written to its buffer
            values[len(operands) + term] = _typed(value, getattr(torch, dtype))
            del value
    return value


# ---- The hash of the CPU backend's random.c, bit for bit, in int64 that wraps ----

_LOW_WORD = 2**32 - 1


def _signed(bits: int) -> int:
    return bits - 2**64 if bits >= 2**63 else bits


def _fold(x: Tensor, shift: int) -> Tensor:
    """Computes x ^= x >> shift in place, with the shift of an unsigned number."""
    return x.bitwise_xor_((x >> shift).bitwise_and_(2 ** (64 - shift) - 1))


def _mix64(x: Tensor) -> Tensor:
    _fold(x, 30).mul_(_signed(0xBF58476D1CE4E5B9))
    _fold(x, 27).mul_(_signed(0x94D049BB133111EB))
    return _fold(x, 31)


def _mix32(x: Tensor) -> Tensor:
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        x.bitwise_xor_(x >> shift).mul_(factor).bitwise_and_(_LOW_WORD)
    return x.bitwise_xor_(x >> 16)


def uniform(seed: Tensor, stream: int, box: Box, strides: Sequence[int]) -> Tensor:
    """The random numbers of a box. The position of each is the sum of its indices times the strides."""
    position, lowest, highest = torch.zeros_like(seed), 0, 0
    for axis, (span, stride) in enumerate(zip(box, strides, strict=True)):
        along = torch.arange(span.start, span.stop, device=seed.device).mul_(stride)
        position = position + along.view(-1, *(1,) * (seed.dim() - axis - 1))
        lowest, highest = lowest + span[0] * stride, highest + span[-1] * stride
        del along
    key = _mix64(_mix64(seed + _signed(0x9E3779B97F4A7C15)).add_(stream))
    key = _mix64(key + (lowest >> 32 if lowest >> 32 == highest >> 32 else position >> 32))
    bits = _mix32(position.add_(key).bitwise_and_(_LOW_WORD))
    bits = _mix32(bits.bitwise_xor_(key >> 32).bitwise_and_(_LOW_WORD))
    return bits.bitwise_right_shift_(8).to(torch.float32).mul_(2.0**-24)


def random(step: Step, seed: Tensor) -> Tensor:
    return uniform(seed, step.node.one("stream"), step.region, step.node.attributes.get("strides", ()))

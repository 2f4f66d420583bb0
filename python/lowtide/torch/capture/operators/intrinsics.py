"""Operators of lowtide's own, with which translations and rewrites say what ATen cannot."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from .builder import BACKWARD, INCOMING_GRADIENT, WITH_BACKWARD, Builder, Value
from .table import translates, translates_complex

_library = torch.library.Library("lowtide", "FRAGMENT")


def _define(schema: str) -> None:
    """Defines an operator that is only ever traced, and whose result is like its first operand."""
    _library.impl(_library.define(schema), lambda x, *_: torch.empty_like(x), "Meta")


_define("within(Tensor x, int lowest, int highest, str subject) -> Tensor")
_define("with_gradient_of(Tensor value, Tensor surrogate) -> Tensor")
_define("dropped(Tensor x, float share) -> Tensor")
_define("read_only(Tensor x) -> Tensor")
_define("incoming_gradient(Tensor result) -> Tensor")
_define("backward(Tensor scalar, Tensor[] operands_and_gradients) -> Tensor")
_define("with_backward(Tensor result, Tensor backward, Tensor incoming) -> Tensor")

READ_ONLY = "lowtide::read_only"


def within(x: Tensor, lowest: int, highest: int, subject: str) -> Tensor:
    """Returns `x`, with an error at run time if an element that is read lies outside the range. For rewrites."""
    return torch.ops.lowtide.within(x, lowest, highest, subject)


def with_gradient_of(value: Tensor, surrogate: Tensor) -> Tensor:
    """`value`, differentiated as if it were `surrogate`, which has the same shape and type."""
    return torch.ops.lowtide.with_gradient_of(value, surrogate)


def dropped(x: Tensor, share: float) -> Tensor:
    """Dropout, as an operator that no trace takes apart. It has no derivative in PyTorch."""
    return torch.ops.lowtide.dropped(x, share)


def read_only(x: Tensor) -> Tensor:
    """A copy of `x` to which the translation refuses any write."""
    return torch.ops.lowtide.read_only(x)


def incoming_gradient(result: Tensor) -> Tensor:
    """Stands for the gradient that will reach the result. Only the gradients for `with_backward` may depend on it."""
    return torch.ops.lowtide.incoming_gradient(result)


def with_backward(
    results: Sequence[Tensor], incoming: Sequence[Tensor], gradients: Sequence[tuple[Tensor, Tensor]]
) -> list[Tensor]:
    """The results, with a backward pass that gives each operand in `gradients` the tensor that stands beside it."""
    scalar = torch.zeros((), dtype=torch.float32, device=results[0].device)
    backward = torch.ops.lowtide.backward(scalar, [tensor for pair in gradients for tensor in pair])
    return [torch.ops.lowtide.with_backward(y, backward, seed) for y, seed in zip(results, incoming, strict=True)]


@translates("lowtide::within")
def checked(g: Builder, x: Value, lowest: int, highest: int, subject: str) -> str:
    """The range check of `within`, for translations. Integers come out as int64, and floats need at least 32 bits."""
    # Even a cast that changes nothing is needed, since the trainer takes an Identity of a weight for another weight.
    y = g.op("Cast", x, to=x.dtype if x.dtype.is_floating_point else torch.int64)
    return g.op("Identity", y, __bounds=[lowest, highest], __subject=subject)


translates("lowtide::with_gradient_of")(lambda g, value, surrogate: g.with_gradient_of(surrogate, value))


@translates(READ_ONLY)
@translates_complex(READ_ONLY)
def _unchanged(g: Builder, x: Value) -> str:
    return str(x)


@translates("lowtide::incoming_gradient")
@translates_complex("lowtide::incoming_gradient")
def _incoming_gradient(g: Builder, result: Value) -> str:
    return g.op(INCOMING_GRADIENT, result)


@translates("lowtide::backward")
@translates_complex("lowtide::backward")
def _backward(g: Builder, scalar: Value, tensors: Sequence[Value]) -> str:
    pairs = [pair for pair in zip(tensors[::2], tensors[1::2], strict=True) if g.depends.get(pair[0])]
    return g.op(BACKWARD, *(name for pair in pairs for name in pair)) if pairs else str(scalar)


@translates("lowtide::with_backward")
@translates_complex("lowtide::with_backward")
def _with_backward(g: Builder, result: Value, backward: Value, incoming: Value) -> str:
    return g.op(WITH_BACKWARD, result, backward, incoming) if g.depends.get(backward) else g.detach(result)

"""Operators of lowtide's own, with which translations and rewrites say what ATen cannot."""

from __future__ import annotations

import torch
from torch import Tensor

from .builder import Builder, Value
from .table import translates

_library = torch.library.Library("lowtide", "FRAGMENT")


def _define(schema: str) -> None:
    """Defines an operator that is only ever traced, and whose result is like its first operand."""
    _library.impl(_library.define(schema), lambda x, *_: torch.empty_like(x), "Meta")


_define("within(Tensor x, int lowest, int highest, str subject) -> Tensor")
_define("with_gradient_of(Tensor value, Tensor surrogate) -> Tensor")


def within(x: Tensor, lowest: int, highest: int, subject: str) -> Tensor:
    """Returns `x`, with an error at run time if an element that is read lies outside the range. For rewrites."""
    return torch.ops.lowtide.within(x, lowest, highest, subject)


def with_gradient_of(value: Tensor, surrogate: Tensor) -> Tensor:
    """`value`, differentiated as if it were `surrogate`, which has the same shape and type."""
    return torch.ops.lowtide.with_gradient_of(value, surrogate)


@translates("lowtide::within")
def checked(g: Builder, x: Value, lowest: int, highest: int, subject: str) -> str:
    """The range check of `within`, for translations. Integers come out as int64, and floats need at least 32 bits."""
    # Even a cast that changes nothing is needed, since the trainer takes an Identity of a weight for another weight.
    y = g.op("Cast", x, to=x.dtype if x.dtype.is_floating_point else torch.int64)
    return g.op("Identity", y, __bounds=[lowest, highest], __subject=subject)


translates("lowtide::with_gradient_of")(lambda g, value, surrogate: g.with_gradient_of(surrogate, value))

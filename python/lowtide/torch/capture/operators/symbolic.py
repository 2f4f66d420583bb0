"""Sizes along dynamic axes are symbolic numbers, and these functions look at them without restricting them.

Branching on a symbolic number records a guard, and the graph then refuses the sizes that would take the other branch.
A shortcut, whose other branch is right at every size, should therefore ask `surely`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from lowtide.torch import internals

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def is_symbolic(value: Any) -> bool:
    """Whether the number, or any in a nested sequence, depends on the size of a dynamic axis."""
    if isinstance(value, (tuple, list)):
        return any(map(is_symbolic, value))
    return isinstance(value, SYMBOLIC) and bool(internals.expression_of(value).free_symbols)


def depends_on_data(value: Any) -> bool:
    return isinstance(value, SYMBOLIC) and internals.example_of(value) is None


def at_example(value: Any) -> Any:
    """The number, or each in a sequence, as it is for the example inputs."""
    if isinstance(value, (tuple, list)):
        return tuple(map(at_example, value))
    return internals.example_of(value) if isinstance(value, SYMBOLIC) else value


def surely(condition: bool | torch.SymBool) -> bool:
    """True only if the condition is known to hold at every size."""
    return internals.always_holds(condition) if isinstance(condition, torch.SymBool) else condition


def same_sizes(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and all(surely(x == y) for x, y in zip(a, b, strict=True))

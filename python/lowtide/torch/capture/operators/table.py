"""The table of operators. A key is an ATen name, or a name and an overload, which goes first.

An entry gets the operator's positional arguments with their defaults filled in, and the keywords that it names. It
also serves the in-place and `out=` forms. An operator with no entry is replaced by PyTorch's decomposition of it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Entry = TypeVar("Entry", bound=Callable[..., Any])

TRANSLATIONS: dict[str, Callable[..., Any]] = {}
REWRITES: dict[str, Callable[..., Any]] = {}


def _entering(table: dict[str, Callable[..., Any]], names: tuple[str, ...]) -> Callable[[Entry], Entry]:
    def enter(function: Entry) -> Entry:
        table.update(dict.fromkeys(names, function))
        return function

    return enter


def translates(*names: str) -> Callable[[Entry], Entry]:
    """For a function of a Builder and Values that adds nodes and returns the result's name, or NotImplemented."""
    return _entering(TRANSLATIONS, names)


def rewrites(*names: str) -> Callable[[Entry], Entry]:
    """For a function of tensors that computes the operator with others."""
    return _entering(REWRITES, names)

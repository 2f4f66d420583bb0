"""The table of operators. A key is an ATen name, or "name.overload", which takes precedence.

An entry gets the operator's positional arguments with their defaults filled in, and the keywords that it names. It
also serves the in-place and `out=` forms. An operator with no entry is replaced by PyTorch's decomposition of it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Entry = TypeVar("Entry", bound=Callable[..., Any])

TRANSLATIONS: dict[str, Callable[..., Any]] = {}
REWRITES: dict[str, Callable[..., Any]] = {}
COMPLEX: dict[str, Callable[..., Any]] = {}


def _entering(table: dict[str, Callable[..., Any]], names: tuple[str, ...]) -> Callable[[Entry], Entry]:
    def enter(function: Entry) -> Entry:
        table.update(dict.fromkeys(names, function))
        return function

    return enter


def translates(*names: str) -> Callable[[Entry], Entry]:
    """Registers a translation: a function of a Builder and Values that adds nodes, and returns its result's name.

    It may return NotImplemented, and the operator's rewrite or decomposition is then used.
    """
    return _entering(TRANSLATIONS, names)


def translates_complex(*names: str) -> Callable[[Entry], Entry]:
    """Registers the translation for calls with a complex operand or result. spectra.py says how those are stored."""
    return _entering(COMPLEX, names)


def rewrites(*names: str) -> Callable[[Entry], Entry]:
    """Registers a rewrite: PyTorch code that computes the operator with other operators, and is traced in its place."""
    return _entering(REWRITES, names)

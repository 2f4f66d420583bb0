"""Flattens nested arguments or results into a list of tensors and a structure, as a pytree does, and rebuilds them."""

from __future__ import annotations

import copy
import dataclasses
import types
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor, nn

from lowtide.errors import UsageError

MAX_DEPTH = 64
_OPAQUE = (type, types.ModuleType, types.FunctionType, types.MethodType, nn.Module)


@dataclass(frozen=True)
class Structure:
    """A nested value without its tensors. Two structures are equal if they nest alike and hold equal constants."""

    kind: type
    items: tuple[tuple[Any, Structure], ...] = ()  # the keys and parts of a sequence or a mapping
    attributes: tuple[tuple[str, Structure], ...] = ()
    identity: Any = None  # what a constant is compared by: itself if it is hashable, else its contents or its id
    shell: Any = field(default=None, compare=False)  # the constant itself, or an empty copy of the container
    opened: bool = False

    def rebuild(self, tensors: Sequence[Any]) -> Any:
        """The value, with these tensors in the places of the original ones."""
        return self._fill(iter(tensors))

    def paths(self) -> Iterator[tuple[Any, ...]]:
        """For each tensor, the keys that lead to it."""
        if self.kind is Tensor:
            yield ()
        for key, part in self.items + self.attributes:
            yield from ((key, *path) for path in part.paths())

    def _fill(self, tensors: Iterator[Any]) -> Any:
        if self.kind is Tensor:
            return next(tensors)
        if not self.opened:
            return self.shell
        items = [(key, part._fill(tensors)) for key, part in self.items]
        if issubclass(self.kind, (tuple, list)):
            kind: Any = self.kind
            return getattr(kind, "_make", kind)([value for _, value in items])
        result = _bare_copy(self.shell)
        for key, value in items:
            result[key] = value
        for name, part in self.attributes:
            object.__setattr__(result, name, part._fill(tensors))
        return result


def flatten(value: Any) -> tuple[list[Tensor], Structure]:
    """Looks into tuples, lists, mappings, dataclasses, and other objects that have tensors among their attributes."""
    tensors: list[Tensor] = []
    return tensors, _describe(value, tensors, ())


def _describe(value: Any, tensors: list[Tensor], around: tuple[int, ...]) -> Structure:
    if isinstance(value, Tensor):
        tensors.append(value)
        return Structure(Tensor)
    is_container = isinstance(value, (tuple, list, dict))
    attributes = _attributes_of(value)
    if id(value) in around or not (is_container or attributes):
        return _constant(value)
    if len(around) == MAX_DEPTH:
        raise UsageError(f"arguments and results may nest {MAX_DEPTH} deep, and a {type(value).__name__} lies deeper")
    around, before = (*around, id(value)), len(tensors)
    items = tuple((key, _describe(item, tensors, around)) for key, item in _items_of(value))
    # A ModelOutput of transformers has each entry as an attribute too, and setting one sets both.
    mirrored = {key for key, _ in items if key in attributes and attributes[key] is value[key]}
    named = tuple((name, _describe(a, tensors, around)) for name, a in attributes.items() if name not in mirrored)
    if not is_container and len(tensors) == before:
        # An object without tensors is a constant. Its attributes are still compared, to notice a changed configuration.
        return Structure(type(value), attributes=named, shell=value)
    shell = None if isinstance(value, (tuple, list)) else _bare_copy(value)
    return Structure(type(value), items, named, shell=shell, opened=True)


def _constant(value: Any) -> Structure:
    try:
        hash(value)
    except TypeError:
        if isinstance(value, set):
            return Structure(type(value), identity=frozenset(value), shell=value)
        contents = (value.shape, value.dtype, value.tobytes()) if isinstance(value, np.ndarray) else id(value)
        return Structure(type(value), identity=contents, shell=value)
    return Structure(type(value), identity=value, shell=value)


def _items_of(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, (tuple, list)):
        return list(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    return []


def _attributes_of(value: Any) -> Mapping[str, Any]:
    if isinstance(value, (tuple, list, *_OPAQUE)) or hasattr(type(value), "__members__"):
        return {}
    if dataclasses.is_dataclass(value) and not hasattr(value, "__dict__"):
        return {part.name: getattr(value, part.name) for part in dataclasses.fields(value)}
    attributes = getattr(value, "__dict__", {})
    return {} if attributes is value else attributes


def _bare_copy(value: Any) -> Any:
    """An empty object of the same class. The constructor is not called, since it may check or compute."""
    if type(value) is dict or hasattr(value, "default_factory"):
        bare = copy.copy(value)
        bare.clear()
        return bare
    kind: Any = type(value)
    return kind.__new__(kind)

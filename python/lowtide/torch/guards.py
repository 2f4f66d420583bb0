"""Tells whether a capture still describes its module.

A capture has baked in whatever the forward pass read: a layer's mode, a dropout's rate, a mask. Only the attributes
that it did read are watched, so that a step counter or a list of losses on the module costs no new capture.
"""

import enum
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType

import torch
from torch import Tensor, nn

_DEPTH = 4  # how far into containers and configuration objects a change is seen
_ABSENT = object()
_PLAIN = (type(None), bool, int, float, complex, str, bytes, enum.Enum, torch.dtype, torch.device)
_MACHINERY = frozenset(vars(nn.Module())) - {"training"} | {"__dict__", "__class__"}


class Same:
    """Equal for one and the same object, which it keeps alive so that no other takes its id."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def version_of(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def fingerprint(value: object, depth: int = _DEPTH) -> object:
    """Compares equal to an earlier one for as long as the value means the same."""
    if isinstance(value, _PLAIN):
        return type(value), value
    if isinstance(value, Tensor):
        return Same(value), version_of(value), value.requires_grad
    if depth == 0 or value is _ABSENT:
        return Same(value)
    if isinstance(value, Mapping):
        return tuple((key, fingerprint(item, depth - 1)) for key, item in value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return tuple(fingerprint(item, depth - 1) for item in value)
    if isinstance(value, nn.Module):  # one that is not registered
        return Same(value), tuple(layer.training for layer in value.modules())
    if hasattr(value, "__array_interface__"):
        return value.tobytes()  # type: ignore[attr-defined]
    if hasattr(value, "__dict__") and not callable(value) and not isinstance(value, ModuleType):
        return type(value), fingerprint(vars(value), depth - 1)
    return Same(value)


def layout_of(modules: Mapping[str, nn.Module], tensors: Mapping[str, Tensor]) -> object:
    """What every capture depends on: the layers, the kinds of their tensors, and which of them are tied."""
    first: dict[int, int] = {}
    return (
        tuple((name, type(module), first.setdefault(id(module), len(first))) for name, module in modules.items()),
        tuple((name, t.shape, t.dtype, first.setdefault(id(t), len(first))) for name, t in tensors.items()),
    )


@contextmanager
def noting_reads(root: nn.Module, reads: set[tuple[str, str]]) -> Iterator[None]:
    """Adds the layer's name and the attribute's, for each attribute of a layer that is read meanwhile."""
    names = {id(vars(module)): name for name, module in root.named_modules()}  # a wrapper shares the dictionary

    def read(module: nn.Module, attribute: str) -> object:
        layer = names.get(id(object.__getattribute__(module, "__dict__")))
        if layer is not None and attribute not in _MACHINERY:
            reads.add((layer, attribute))
        return object.__getattribute__(module, attribute)

    nn.Module.__getattribute__ = read
    try:
        yield
    finally:
        del nn.Module.__getattribute__


class Guards:
    def __init__(
        self, modules: Mapping[str, nn.Module], reads: Iterable[tuple[str, str]], constants: Iterable[Tensor]
    ) -> None:
        self._attributes = [
            (layer, attribute, fingerprint(vars(modules[layer]).get(attribute, _ABSENT)))
            for layer, attribute in sorted(reads)
        ]
        self._constants = [(tensor, fingerprint(tensor)) for tensor in constants]

    def first_change(self, modules: Mapping[str, nn.Module]) -> str | None:
        """Says what is no longer as it was captured. The modules must have the same layout."""
        for layer, attribute, expected in self._attributes:
            if fingerprint(vars(modules[layer]).get(attribute, _ABSENT)) != expected:
                return repr(f"{layer}.{attribute}".lstrip("."))
        if any(fingerprint(tensor) != expected for tensor, expected in self._constants):
            return "a tensor that is neither a parameter nor a buffer"
        return None

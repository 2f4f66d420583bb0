"""Guards, as in TorchDynamo: they tell whether a capture still describes its module.

A capture has baked in whatever the forward pass read: a layer's mode, a dropout's rate, a mask. Only the attributes
that it did read are watched, so that a step counter or a list of losses on the module costs no new capture.
"""

import ctypes
import enum
import random
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType

import numpy as np
import torch
from torch import Tensor, nn

from lowtide.torch import internals
from lowtide.torch.capture.tracing import may_train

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


Reads = dict[tuple[str, str], tuple[object, object]]
"""By the names of a layer and its attribute: the value that was first read, and its fingerprint then."""


def contents_of(tensor: Tensor) -> object:
    """A summary of the elements. The version misses writes by `.data` or NumPy, so CPU tensors are hashed."""
    version = 0 if tensor.is_inference() else internals.version_of(tensor)
    if not tensor.is_cpu or tensor.layout != torch.strided or not tensor.data_ptr():
        return version
    dense = tensor.detach().contiguous()
    return version, zlib.crc32((ctypes.c_char * dense.nbytes).from_address(dense.data_ptr()))


def _state_of_generator(value: object) -> object:
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, np.random.RandomState):
        return value.get_state(legacy=False)
    return hash(value.getstate()) if type(value) is random.Random else None


def fingerprint(value: object, depth: int = _DEPTH) -> object:
    """A summary of the value, which equals an earlier one for as long as the value means the same."""
    if isinstance(value, _PLAIN):
        return type(value), value
    if isinstance(value, Tensor):  # contents are only guarded for the tensors that became constants
        return Same(value), value.requires_grad
    if depth == 0 or value is _ABSENT:
        return Same(value)
    if isinstance(value, Mapping):
        return tuple((key, fingerprint(item, depth - 1)) for key, item in value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return tuple(fingerprint(item, depth - 1) for item in value)
    if isinstance(value, nn.Module):  # a layer that is not registered as a submodule
        return Same(value), tuple(layer.training for layer in value.modules())
    if (state := _state_of_generator(value)) is not None:
        return fingerprint(state)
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
        tuple(map(may_train, tensors.values())),
    )


@contextmanager
def recording_reads(root: nn.Module, reads: Reads) -> Iterator[None]:
    """While it is active, each attribute of a layer that is read is added to `reads`."""
    names = {id(vars(module)): name for name, module in root.named_modules()}  # a wrapper shares the dictionary

    def read(module: nn.Module, attribute: str) -> object:
        attributes = object.__getattribute__(module, "__dict__")
        layer = names.get(id(attributes))
        if layer is not None and attribute not in _MACHINERY and (layer, attribute) not in reads:
            value = attributes.get(attribute, _ABSENT)
            reads[layer, attribute] = value, fingerprint(value)
        return object.__getattribute__(module, attribute)

    nn.Module.__getattribute__ = read
    try:
        yield
    finally:
        del nn.Module.__getattribute__


def changed_inside(modules: Mapping[str, nn.Module], reads: Reads) -> list[str]:
    """The attributes whose objects have changed since they were read: a helper's counter, a generator's state."""
    return [
        f"{layer}.{attribute}".lstrip(".")
        for (layer, attribute), (value, before) in reads.items()
        if vars(modules[layer]).get(attribute) is value and fingerprint(value) != before
    ]


class Guards:
    def __init__(
        self, modules: Mapping[str, nn.Module], reads: Iterable[tuple[str, str]], constants: Iterable[Tensor]
    ) -> None:
        self._attributes = [
            (layer, attribute, fingerprint(vars(modules[layer]).get(attribute, _ABSENT)))
            for layer, attribute in sorted(reads)
        ]
        self._constants = [(tensor, (tensor.requires_grad, contents_of(tensor))) for tensor in constants]

    def first_change(self, modules: Mapping[str, nn.Module]) -> str | None:
        """Says what is no longer as it was captured. The modules must have the same layout."""
        for layer, attribute, expected in self._attributes:
            if fingerprint(vars(modules[layer]).get(attribute, _ABSENT)) != expected:
                return repr(f"{layer}.{attribute}".lstrip("."))
        if any((tensor.requires_grad, contents_of(tensor)) != expected for tensor, expected in self._constants):
            return "a tensor that is neither a parameter nor a buffer"
        return None

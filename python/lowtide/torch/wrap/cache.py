"""The cache of one module's captures. A call with new shapes, types or modes, or that fails the guards, adds one."""

import functools
import threading
import warnings
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lowtide.errors import CaptureError, UsageError, printable
from lowtide.torch import internals
from lowtide.torch.capture import capture
from lowtide.torch.capture.captured import Captured
from lowtide.torch.capture.repetition import refuse_state_in_attributes
from lowtide.torch.capture.tracing import named_tensors
from lowtide.torch.operands import check_dense
from lowtide.torch.runner import autocast_dtype
from lowtide.torch.structure import Structure, flatten

from .guards import Guards, Reads, changed_inside, layout_of, recording_reads
from .hooks import OWN_TABLES, has_weight_hook, hooks_of, observers_of, recording_hooks, refuse_backward_hooks

CAPACITY = 64
_RECAPTURES_BEFORE_WARNING = 8  # counted for each cause

_capturing = threading.RLock()  # PyTorch's tracing is not thread-safe


def _warn(message: str) -> None:
    warnings.warn(printable(message), RuntimeWarning, stacklevel=3)


def _unusual_strides(tensor: Tensor) -> tuple[int, ...] | None:
    """None for a contiguous tensor, and for a sparse or nested one, which has no strides."""
    has_strides = tensor.layout == torch.strided and not tensor.is_nested
    return tensor.stride() if has_strides and not tensor.is_contiguous() else None


@dataclass(frozen=True)
class Invocation:
    """The arguments of one call, and the module's layers and tensors at that moment."""

    args: tuple[object, ...]
    kwargs: dict[str, object]
    inputs: list[Tensor]
    structure: Structure
    modules: dict[str, nn.Module]
    tensors: dict[str, Tensor]  # parameters and buffers
    device: torch.device

    @classmethod
    def of(cls, module: nn.Module, args: tuple[object, ...], kwargs: dict[str, object]) -> "Invocation":
        if internals.is_under_func_transform():
            raise UsageError("torch.func's transforms cannot go through a wrapped module: call the original there")
        inputs, structure = flatten((args, kwargs))
        for tensor in inputs:
            check_dense("an input", tensor)
        modules, tensors = dict(module.named_modules(remove_duplicate=False)), named_tensors(module)
        if lazy := [name for name, tensor in tensors.items() if nn.parameter.is_lazy(tensor)]:
            raise UsageError(f"'{lazy[0]}' has no shape yet: call the original module once, on a small input")
        # As in PyTorch, a scalar tensor may stay on the CPU.
        placed = [tensor.device for tensor in (*inputs, *tensors.values()) if tensor.dim() or not tensor.is_cpu]
        return cls(args, kwargs, inputs, structure, modules, tensors, placed[0] if placed else torch.device("cpu"))

    def key(self) -> Hashable:
        """The cache key: all that every capture depends on, apart from `structure`. Guards check the rest."""
        return (
            tuple((tensor.shape, tensor.dtype) for tensor in self.inputs),
            tuple(map(_unusual_strides, (*self.inputs, *self.tensors.values()))),
            (self.device, torch.is_grad_enabled(), autocast_dtype(self.device)),
            hooks_of(self.modules),
            layout_of(self.modules, self.tensors),
        )


@dataclass(frozen=True, eq=False)
class Entry:
    """A cached capture. Its graph returns the module's result, and the arguments for the inner layers' hooks."""

    key: Hashable
    structure: Structure
    guards: Guards
    captured: Captured

    def mismatch(self, invocation: Invocation) -> str | None:
        """What keeps this entry from serving a call that has its key, or None if nothing does."""
        if self.structure != invocation.structure:
            return "an argument that is no tensor"
        return self.guards.first_change(invocation.modules)


@contextmanager
def _instrumented(module: nn.Module, reads: Reads, observers: set[int]) -> Iterator[None]:
    """Makes forward() record its attribute reads and its layers' hook calls.

    The module's own hooks are set aside, since PyTorch calls them outside the capture.
    """
    original, attributes = module.forward, vars(module)

    @functools.wraps(original)
    def forward(*args: object, **kwargs: object) -> object:
        with recording_hooks(module, observers) as hook_calls, recording_reads(module, reads):
            return original(*args, **kwargs), hook_calls

    own = {name: attributes[name] for name in ("forward", *OWN_TABLES) if name in attributes}
    attributes.update({table: OrderedDict() for table in OWN_TABLES}, forward=forward)
    try:
        yield
    finally:
        del attributes["forward"]
        attributes.update(own)


class CaptureCache:
    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._entries: list[Entry] = []  # the most recently used first
        self._captured_hooks: set[int] = set()
        self._causes: Counter[str] = Counter()

    def find(self, invocation: Invocation) -> Entry:
        if torch.is_grad_enabled():
            refuse_backward_hooks(invocation.modules)
        key, causes = (invocation.key(), len(self._captured_hooks)), []
        for entry in self._entries:
            if entry.key == key:
                causes.append(entry.mismatch(invocation))
                if causes[-1] is None:
                    self._entries.remove(entry)
                    break
        else:
            entry = self._capture(invocation, key)
            self._count(causes[0] if causes else None)
        self._entries.insert(0, entry)
        return entry

    def capture_hook(self, key: int) -> None:
        """Makes later captures trace through this hook, instead of calling it after the pass."""
        self._captured_hooks.add(key)

    def trim(self) -> list[Captured]:
        """Evicts the least recently used captures beyond the capacity, and returns them."""
        dropped, self._entries[CAPACITY:] = self._entries[CAPACITY:], []
        return [entry.captured for entry in dropped]

    def _count(self, cause: str | None) -> None:
        if cause is None:
            return
        self._causes[cause] += 1
        if self._causes[cause] == _RECAPTURES_BEFORE_WARNING:
            _warn(
                f"lowtide has captured {type(self._module).__name__} {_RECAPTURES_BEFORE_WARNING} more times because "
                f"{cause} keeps changing, which is slow: make it a buffer, or pass it as a tensor"
            )

    def _capture(self, invocation: Invocation, key: Hashable) -> Entry:
        if has_weight_hook(self._module):
            raise UsageError("a hook computes this layer's weight, outside the capture: wrap nn.Sequential(layer)")
        captured, reads = self._trace(invocation)
        if changed_inside(invocation.modules, reads):  # harmless if it happens only once, as to a logger's cache
            captured, reads = self._trace(invocation)
        if captured.changed_arguments:
            raise CaptureError(
                f"the forward pass changes the {captured.changed_arguments[0]} that it is given, and the caller would "
                "not see that: let it work on a copy, or return it"
            )
        self._check_assignments(invocation, captured.assigned, changed_inside(invocation.modules, reads))
        guards = Guards(invocation.modules, {*reads, ("", "forward")}, captured.constants)
        return Entry(key, invocation.structure, guards, captured)

    @contextmanager
    def _tracing(self, invocation: Invocation, reads: Reads) -> Iterator[None]:
        with _capturing, _instrumented(self._module, reads, observers_of(invocation.modules) - self._captured_hooks):
            yield

    def _trace(self, invocation: Invocation) -> tuple[Captured, Reads]:
        reads: Reads = {}
        with self._tracing(invocation, reads):
            gradients = torch.is_grad_enabled()
            captured = capture(self._module, invocation.args, invocation.kwargs, gradients=gradients, sparse=gradients)
        return captured, reads

    def _check_assignments(self, invocation: Invocation, assigned: Sequence[str], changed: Sequence[str]) -> None:
        """Refuses a forward() that keeps state in attributes. `changed` are those that it mutates in every call."""
        if not (names := [*assigned, *changed]):
            return
        message = (
            f"the forward pass sets '{names[0]}' or changes it, which would happen only while it is captured: "
            "return the value, keep it in a buffer, or set it outside the wrapped module"
        )
        if changed or torch.is_grad_enabled():
            raise CaptureError(message)
        with self._tracing(invocation, {}):
            refuse_state_in_attributes(self._module, (invocation.args, invocation.kwargs), assigned)
        _warn(message)

"""Puts fake tensors in the place of the user's, and afterwards puts everything back.

A step function closes over the real module and optimiser, and so do hooks and patched `forward`s: a copy of the
module would not reach them. So the sandbox walks what the user's code can reach, remembers the contents of each
container on the way, and swaps the tensors in it.
"""

from __future__ import annotations

import argparse
import dis
import functools
import random
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from lowtide.errors import UsageError
from lowtide.torch import internals

from .tensors import FakeTensor, Memory, backing_of
from .trace import Kind

# The types from installed libraries whose state is swapped and restored. Their other objects are left alone, since a
# data loader or a logger must not be wound back.
_STATEFUL = (
    nn.Module,
    Optimizer,
    torch.optim.lr_scheduler.LRScheduler,
    torch.optim.lr_scheduler.ReduceLROnPlateau,
    torch.amp.GradScaler,
    SimpleNamespace,
    argparse.Namespace,
)
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_STANDARD_MODULES = sys.stdlib_module_names - {"__main__"}
_GLOBALS, _ATTRIBUTES = ("LOAD_GLOBAL", "STORE_GLOBAL"), ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR")
# A longer container is taken for a data set, whose tensors only get their fakes when they are used.
_LONGEST_SWAPPED = 10_000


def patch(stack: ExitStack, owner: Any, name: str, replacement: Any) -> None:
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, replacement)


def _is_installed(path: str | None) -> bool:
    return path is not None and (path.startswith(_LIBRARIES) or "site-packages" in path or path.startswith("<frozen"))


def _package(module_name: object) -> str:
    return str(module_name).partition(".")[0]


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType, operations: tuple[str, ...]) -> tuple[str, ...]:
    names = [each.argval for each in dis.get_instructions(code) if each.opname in operations]
    names += [name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner, operations)]
    return tuple(dict.fromkeys(names))


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    if isinstance(container, dict):
        for key, value in contents:
            container[key] = value
    else:
        (container.update if isinstance(container, set) else container.extend)(contents)


def _differ(a: Iterable[Any], b: Iterable[Any]) -> bool:
    return list(map(id, a)) != list(map(id, b))


class Sandbox:
    """Swaps fakes for the tensors that the user's code can reach. Every change is undone when `stack` closes."""

    def __init__(self, memory: Memory, stack: ExitStack, step: Any) -> None:
        self.names: dict[int, str] = {}  # the name of each module, by its id
        self.modules: list[nn.Module] = []
        self._memory, self._stack = memory, stack
        self._seen: dict[int, Any] = {}
        # The attributes that were swapped, by their owner's id and their name.
        self._opened: set[tuple[int, str]] = set()
        self._pending: deque[Any] = deque()
        # The step's own package is the user's, even if it has been installed.
        self._home = {_package(getattr(getattr(step, "func", step), "__module__", ""))} - {"torch"}
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())

    def enclose(self, root: Any, name: str = "") -> None:
        self._swap(root, name)
        while self._pending:
            self._open(self._pending.popleft())

    def stand_in(self, tensor: Tensor, kind: Kind, layer: str = "") -> Tensor:
        """The fake of a tensor that counts towards the peak even if nothing uses it."""
        if isinstance(tensor, FakeTensor):
            return tensor
        fake = self._fake_of(tensor, on_device=True)
        block = backing_of(fake).block
        if not block.counted:
            block.kind, block.layer, block.counted = kind, layer, type(fake) is self._memory.resident
            if fake.grad is not None:
                gradient = backing_of(fake.grad).block
                gradient.kind, gradient.layer, gradient.counted = Kind.GRADIENTS, layer, block.counted
        return fake

    def _fake_of(self, tensor: Tensor, *, on_device: bool) -> Tensor:
        fake = self._memory.fake_of(tensor, on_device=on_device or tensor.requires_grad)
        if self._first_visit(tensor):
            if type(tensor) in (Tensor, nn.Parameter):
                fake.__dict__.update(vars(tensor))
            internals.set_is_parameter(fake, isinstance(tensor, nn.Parameter))
            if tensor.requires_grad and tensor.is_leaf:
                fake.requires_grad_().register_post_accumulate_grad_hook(_label_gradient)
                self._stack.callback(setattr, tensor, "grad", tensor.grad)
                if tensor.grad is not None and tensor.grad.layout is torch.strided:
                    fake.grad = self._memory.fake_of(tensor.grad, on_device=True)
                for hook in internals.post_accumulate_hooks(tensor):  # such a hook may free the gradient
                    fake.register_post_accumulate_grad_hook(self._swap(hook))
        return fake

    def _is_users(self, module_name: object) -> bool:
        package = _package(module_name)
        if package in _STANDARD_MODULES:
            return False
        return package in self._home or not _is_installed(getattr(sys.modules.get(str(module_name)), "__file__", None))

    def _first_visit(self, value: Any) -> bool:
        first = id(value) not in self._seen
        self._seen[id(value)] = value
        return first

    def _swap(self, value: Any, name: str = "") -> Any:
        """The replacement for a value. A mutable value stays itself, and is queued to have its contents swapped."""
        if value is None or isinstance(value, (str, int, float, FakeTensor)):
            return value
        if isinstance(value, Tensor):
            dense = value.layout is torch.strided and not value.is_nested and not value.is_quantized
            return self._fake_of(value, on_device=False) if dense else value
        if isinstance(value, tuple):
            items = [self._swap(item, name) for item in value]
            rebuild: Callable[[list[Any]], Any] = getattr(value, "_make", type(value))
            return rebuild(items) if _differ(items, value) else value
        if self._first_visit(value):
            if isinstance(value, nn.Module) and id(value) not in self.names:
                self._take_module(value, name)
            elif isinstance(value, Optimizer):
                self._take_optimizer(value)
            self._pending.append(value)
        return value

    def _take_module(self, root: nn.Module, prefix: str) -> None:
        for name, module in root.named_modules(prefix=prefix):
            if isinstance(module, torch.jit.ScriptModule):
                raise UsageError("explain cannot see inside a TorchScript module: pass the module it was made from")
            if id(module) not in self.names:
                self.names[id(module)] = name or type(module).__name__
                self.modules.append(module)
                attributes = [value for value in vars(module).values() if isinstance(value, Tensor)]
                for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False), *attributes):
                    self.stand_in(tensor, Kind.WEIGHTS, self.names[id(module)])

    def _take_optimizer(self, optimizer: Optimizer) -> None:
        for state in optimizer.state.values():
            for tensor in state.values():
                if isinstance(tensor, Tensor) and tensor.dim():  # step counts stay on the host
                    self.stand_in(tensor, Kind.OPTIMIZER_STATE)

    def _open(self, value: Any) -> None:
        if isinstance(value, (dict, list, set, deque)):
            self._open_container(value)
        elif isinstance(value, FunctionType):
            self._open_function(value)
        elif isinstance(value, MethodType):
            self._swap((value.__self__, value.__func__))
        elif isinstance(value, functools.partial):
            self._swap((value.func, value.args, value.keywords))
        elif isinstance(value, torch.Generator):
            self._stack.callback(value.set_state, value.get_state())
        elif isinstance(value, _STATEFUL) or self._is_users(type(value).__module__):
            self._open_object(value)

    def _open_object(self, value: Any) -> None:
        self._swap(getattr(value, "__dict__", None))
        for cls in type(value).__mro__:
            for name, member in vars(cls).items() if self._is_users(cls.__module__) else ():
                if isinstance(member, FunctionType):
                    self._swap(member)
                elif isinstance(member, MemberDescriptorType) and hasattr(value, name):  # one of its __slots__
                    self._stack.callback(member.__set__, value, getattr(value, name))
                    member.__set__(value, self._swap(getattr(value, name), name))

    def _open_namespace(self, owner: Any, names: tuple[str, ...]) -> None:
        """Swaps the attributes of a Python module or a class, but only those that the code names."""
        if not isinstance(owner, (ModuleType, type)):
            return
        if not self._is_users(owner.__module__ if isinstance(owner, type) else owner.__name__):
            return
        for name in names:
            if name in vars(owner) and (id(owner), name) not in self._opened:
                self._opened.add((id(owner), name))
                value = vars(owner)[name]
                self._stack.callback(_assign, owner, name, value)
                _assign(owner, name, self._swap(value, name))
                self._open_namespace(value, names)

    def _open_container(self, container: Any) -> None:
        mapping = isinstance(container, dict)

        def contents() -> list[Any]:
            return [part for pair in container.items() for part in pair] if mapping else list(container)

        def become(parts: list[Any]) -> None:
            if _differ(contents(), parts):
                _refill(container, zip(parts[::2], parts[1::2], strict=True) if mapping else parts)

        before = contents()
        self._stack.callback(become, before)
        if len(container) <= _LONGEST_SWAPPED:
            keys = [before[i - 1] if mapping and i % 2 else "" for i in range(len(before))]
            become(
                [self._swap(part, key if isinstance(key, str) else "") for key, part in zip(keys, before, strict=True)]
            )

    def _open_cell(self, cell: CellType, name: str, attributes: tuple[str, ...]) -> None:
        try:
            value = cell.cell_contents
        except ValueError:  # the variable has no value yet
            self._stack.callback(delattr, cell, "cell_contents")
        else:
            self._stack.callback(setattr, cell, "cell_contents", value)
            cell.cell_contents = self._swap(value, name)
            self._open_namespace(value, attributes)

    def _open_function(self, function: FunctionType) -> None:
        code = function.__code__
        self._swap(getattr(function, "__wrapped__", None))
        if not self._is_users(function.__globals__.get("__name__")):
            return
        attributes = _names(code, _ATTRIBUTES)
        self._swap((function.__defaults__, function.__kwdefaults__))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if self._first_visit(cell):
                self._open_cell(cell, name, attributes)
        variables = function.__globals__
        for name in _names(code, _GLOBALS):
            if name in variables:
                self._stack.callback(variables.__setitem__, name, variables[name])
                variables[name] = self._swap(variables[name], name)
                self._open_namespace(variables[name], attributes)
            else:
                self._stack.callback(_drop_if_fake, variables, name)


def _assign(owner: Any, name: str, value: Any) -> None:
    if vars(owner).get(name) is not value:  # an enumeration refuses even its own values
        setattr(owner, name, value)


def _drop_if_fake(variables: dict[str, Any], name: str) -> None:
    if isinstance(variables.get(name), FakeTensor):
        del variables[name]


def _label_gradient(leaf: Tensor) -> None:
    block = backing_of(leaf.grad).block
    block.kind, block.layer = Kind.GRADIENTS, backing_of(leaf).block.layer

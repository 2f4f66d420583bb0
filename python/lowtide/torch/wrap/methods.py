"""Makes the methods of a wrapped module, `forward` among them, go through its driver."""

import functools
import inspect
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

import torch
from torch import Tensor, nn

from lowtide.torch import internals

from .call import running_call
from .driver import Driver

_RUN = "_lowtide_run"  # the wrapper's forward() as a plain method, which TorchDynamo can bind


def driver_of(module: nn.Module) -> Driver | None:
    """None for an unwrapped module, even an instance that a wrapper's class has made, such as a Sequential's slice."""
    return getattr(module, "_lowtide_driver", None)


@torch.compiler.assume_constant_result
def _is_inside_a_call() -> bool:
    return running_call() is not None


def _is_traced() -> bool:
    """Whether an enclosing module is being traced, and the tracer has to see the original's operators."""
    if torch.compiler.is_dynamo_compiling():
        return _is_inside_a_call()
    return torch.jit.is_tracing() or internals.is_in_fake_mode()


def _like(original: Callable[..., Any], function: Any) -> Any:
    """Leaves no `__wrapped__`, which Accelerate follows to its end, taking the function out of its budget."""
    functools.update_wrapper(function, original).__signature__ = inspect.signature(original)  # type: ignore[attr-defined]
    del function.__wrapped__
    return function


class Forward:
    """The wrapper's `forward`. It is a data descriptor, as an entry in the shared dictionary would hide a method.

    A function that is assigned to it usually calls the previous one, so it goes to a slot, and not to the original.
    """

    def __init__(self, original: Callable[..., Any]) -> None:
        def forward(self: nn.Module, /, *args: object, **kwargs: object) -> object:
            if _is_traced() or (driver := driver_of(self)) is None:
                assigned = self.__dict__.get("forward")
                return assigned(*args, **kwargs) if assigned else original(self, *args, **kwargs)
            return driver.run(None, args, kwargs)

        self.function = _like(original, forward)

    def __get__(self, module: nn.Module | None, owner: type | None = None) -> Callable[..., object]:
        if module is None:
            return self.function
        return getattr(module, "_lowtide_forward", None) or getattr(module, _RUN)

    def __set__(self, module: nn.Module, function: Callable[..., object]) -> None:
        object.__setattr__(module, "_lowtide_forward", function)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _has_tensor(value: Any) -> bool:
    if isinstance(value, tuple | list | dict):
        return any(map(_has_tensor, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Tensor)


def _method(original: Any, needs_a_tensor: bool) -> Callable[..., object]:
    def method(self: nn.Module, /, *args: object, **kwargs: object) -> object:
        if _is_traced() or (driver := driver_of(self)) is None or (needs_a_tensor and not _has_tensor((args, kwargs))):
            return original(self, *args, **kwargs)
        result = driver.run(original, args, kwargs)
        return self if result is driver.module else result

    return _like(original, method)


def methods_of(base: type[nn.Module], layers: frozenset[str]) -> dict[str, object]:
    """The members of the wrapper's class that take the place of the module's methods.

    A method computes if it names one of the `layers`, or if it stands in the class's own file and gets a tensor. The
    others stay as they are, since frameworks look at which of their methods are overridden.
    """
    members: dict[str, object] = {"forward": (forward := Forward(base.forward)), _RUN: forward.function}
    for name in set(dir(base)) - set(dir(nn.Module)):
        function = inspect.getattr_static(base, name)
        if not inspect.isfunction(function) or name.startswith("__") or str(function.__module__).startswith("torch."):
            continue
        inner = inspect.unwrap(function)
        if inspect.isgeneratorfunction(inner):  # its code runs after the call has ended
            continue
        names_a_layer = not layers.isdisjoint(_names_in(getattr(inner, "__code__", function.__code__)))
        if names_a_layer or function.__module__ == base.__module__:
            members[name] = _method(function, needs_a_tensor=not names_a_layer)
    return members

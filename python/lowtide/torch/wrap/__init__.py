"""`wrap`: a module that shares everything with the original, but whose forward and backward passes run in lowtide.

A call goes to driver.py, which finds its capture in cache.py, takes an engine from pool.py, and runs the pass as one
node of PyTorch's autograd graph (autograd.py).
"""

import copy
import functools
import os
import types
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

import torch
from torch import nn

from lowtide._options import session_options
from lowtide.errors import UsageError
from lowtide.sizes import Budget
from lowtide.torch import internals
from lowtide.torch.runner import Options

from .driver import Driver

M = TypeVar("M", bound=nn.Module)


def wrap(
    module: M,
    budget: Budget = None,
    *,
    spill_dir: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    precision: str | None = None,
    winograd: bool = True,
) -> M:
    """Returns a module that computes what `module` does, forward and backward, inside `budget`.

    The two share everything: parameters, buffers, submodules, attributes, hooks and mode. Calling `module` itself
    still runs PyTorch.

    Args:
        budget: The most that lowtide allocates for this module, over all shapes and modes: bytes, a size such as
            "256M", or "min". Parameters, inputs, outputs and their gradients are the caller's. By default, what the
            system has free.
        spill_dir: Activations may go to an unnamed file there. By default nothing is spilled.
        threads: By default, `torch.get_num_threads()` at the time of each call.
        precision: How activations are kept: "fp32", "bf16" or "fp16". By default, in the type that autocast gives each
            layer, or else in fp32.
        winograd: With False, every convolution takes direct sums, which are slower and round less.
    """
    if not isinstance(module, nn.Module):
        raise UsageError(f"wrap takes an nn.Module, not a {type(module).__name__}")
    if isinstance(module, torch.jit.ScriptModule):
        raise UsageError("a TorchScript module cannot be captured: wrap the module that it was made from")
    if isinstance(module, nn.modules.lazy.LazyModuleMixin) and module.cls_to_become:
        raise UsageError(f"a {type(module).__name__} has no shape yet: call it once, on a small input")
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        raise UsageError(f"wrap the model first, and give the result to {type(module).__name__}")
    budget_bytes = session_options(budget, spill_dir, threads, precision).budget_bytes  # refuses wrong options now
    if spill_dir is not None and not os.path.isdir(spill_dir):
        raise UsageError(f"the spill directory {os.fspath(spill_dir)!r} does not exist")
    folder = None if spill_dir is None else os.path.abspath(spill_dir)
    return cast(M, _wrapped(module, Options(budget_bytes, folder, threads, precision, winograd)))


def _wrapped(module: nn.Module, options: Options) -> nn.Module:
    """Saved modules refer to this function by name."""
    if driver := _driver_of(module):
        module = driver.module
    base: type = type(module)
    wrapper: nn.Module = object.__new__(_wrapper_class(base))
    object.__setattr__(wrapper, "__dict__", vars(module))
    object.__setattr__(wrapper, "_lowtide_driver", Driver(module, options))
    return wrapper


def _driver_of(module: nn.Module) -> Driver | None:
    """None for an unwrapped module, even an instance that a wrapper's class has made, such as a Sequential's slice."""
    return getattr(module, "_lowtide_driver", None)


def _is_traced() -> bool:
    """Whether an enclosing module is being traced, and the tracer has to see the original's operators."""
    if torch.compiler.is_dynamo_compiling():
        return False
    return torch.jit.is_tracing() or internals.is_in_fake_mode()


@functools.lru_cache
def _wrapper_class(base: type[nn.Module]) -> type[nn.Module]:
    """A subclass that keeps its own state in slots, so that an instance can share the original's `__dict__`."""

    @functools.wraps(base.forward)
    def forward(self: nn.Module, /, *args: object, **kwargs: object) -> object:
        driver = _driver_of(self)
        if driver is None or _is_traced():
            return vars(self).get("forward", types.MethodType(base.forward, self))(*args, **kwargs)
        return driver.run(args, kwargs)

    # `forward` is a property, since an entry of that name in the shared dictionary would hide a method. A function that
    # is assigned to the wrapper's `forward` usually calls the previous one, so it goes to a slot, and does not reach
    # the original.
    def get_forward(self: nn.Module) -> Callable[..., object]:
        return getattr(self, "_lowtide_forward", None) or types.MethodType(forward, self)

    def set_forward(self: nn.Module, function: Callable[..., object]) -> None:
        object.__setattr__(self, "_lowtide_forward", function)

    def reduce(self: nn.Module, protocol: int) -> Any:
        if driver := _driver_of(self):
            return _wrapped, (driver.module, driver.options)
        return object.__new__, (base,), self.__getstate__()

    def deepcopy(self: nn.Module, memo: dict[int, object]) -> nn.Module:
        if driver := _driver_of(self):
            return _wrapped(copy.deepcopy(driver.module, memo), driver.options)
        return copy.deepcopy(copy.copy(self), memo)

    def shallow_copy(self: nn.Module) -> nn.Module:
        plain = object.__new__(base)
        vars(plain).update(vars(self))
        return _wrapped(plain, driver.options) if (driver := _driver_of(self)) else plain

    def refuse_replica(_: nn.Module) -> NoReturn:
        raise UsageError("a wrapped module cannot be replicated by DataParallel: use DistributedDataParallel")

    members = {
        "__slots__": ("_lowtide_driver", "_lowtide_forward"),
        "__module__": base.__module__,
        "__doc__": base.__doc__,
        "forward": property(get_forward, set_forward),
        "__reduce_ex__": reduce,
        "__deepcopy__": deepcopy,
        "__copy__": shallow_copy,
        internals.REPLICATE_METHOD: refuse_replica,
    }
    return types.new_class(base.__name__, (base,), exec_body=lambda namespace: namespace.update(members))

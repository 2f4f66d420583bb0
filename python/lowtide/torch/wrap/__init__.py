"""`wrap`: a module that shares everything with the original, but whose forward and backward passes run in lowtide.

A call passes these files:

    methods.py, driver.py   take a call of `forward` or of another method, and start a Call (call.py)
    compiler.py             has TorchDynamo turn the Python code into FX graphs; recompiles.py limits how often
    nodes.py, functions.py  read and prepare such a graph's nodes
    program.py              runs the graph; partition.py divides it into segments and the nodes that PyTorch runs
    segment.py              captures a segment; results.py gives its results PyTorch's strides and aliases
    executor.py, pool.py    keep the captures, and their engines inside the one budget
    card_engine.py          is the engine for an NVIDIA card, and native_engine.py that for the CPU
    autograd.py             runs a capture as one node of PyTorch's autograd graph
    tangents.py, redo.py    differentiate that node twice; intermediates.py guards the gradients that it hides
    delivery.py             hands that node's gradients to DistributedDataParallel as they complete
    exchange.py             keeps SyncBatchNorm inside the graph
    outside.py              watches what PyTorch runs meanwhile
    rehearsal.py            goes through a call without computing it, for planning.py and for a BudgetError
"""

import copy
import functools
import os
import types
from typing import Any, NoReturn, TypeVar, cast

import torch
from torch import nn

from lowtide._options import session_options
from lowtide.errors import UsageError
from lowtide.sizes import Budget, parse_budget
from lowtide.torch import internals
from lowtide.torch.runner import Options

from .driver import Driver, Loss
from .methods import driver_of, methods_of

M = TypeVar("M", bound=nn.Module)


def wrap(
    module: M,
    budget: Budget = None,
    *,
    host_budget: Budget = None,
    spill_dir: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    precision: str | None = None,
    winograd: bool = True,
    loss: Loss | None = None,
) -> M:
    """Returns a module that computes what `module` does, forward and backward, inside `budget`.

    The two share everything: parameters, buffers, submodules, attributes, hooks and mode. Calling `module` itself
    still runs PyTorch.

    Args:
        budget: The most that lowtide allocates for this module, over all shapes and modes: bytes, a size such as
            "256M", or "min". Parameters, inputs, outputs and their gradients are the caller's. By default, what the
            system has free, or three quarters of what the card has.
        host_budget: With tensors on an NVIDIA card, where `budget` is the card's: the most that the module holds on
            the host, with the activations that it spills there. By default, what the system has free.
        spill_dir: Activations may go to an unnamed file there. By default nothing is spilled.
        threads: By default, `torch.get_num_threads()` at the time of each call.
        precision: How activations are kept: "fp32", "bf16" or "fp16". By default, in the type that autocast gives each
            layer, or else in fp32.
        winograd: With False, every convolution takes direct sums, which are slower and round less.
        loss: With it, `net(x, target=y)` returns `loss(module(x), y)`, computed inside the budget.
    """
    if torch.__version__ < (2, 10):
        raise UsageError(f"wrap needs PyTorch 2.10 or later, and this is {torch.__version__}")
    if not isinstance(module, nn.Module):
        raise UsageError(f"wrap takes an nn.Module, not a {type(module).__name__}")
    if isinstance(module, torch.jit.ScriptModule):
        raise UsageError("a TorchScript module cannot be captured: wrap the module that it was made from")
    if isinstance(module, nn.modules.lazy.LazyModuleMixin) and module.cls_to_become:
        raise UsageError(f"a {type(module).__name__} has no shape yet: call it once, or wrap a module around it")
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        raise UsageError(f"wrap the model first, and give the result to {type(module).__name__}")
    if loss is not None and not callable(loss):
        raise UsageError(f"the loss is a function of the module's result and a target, not a {type(loss).__name__}")
    budget_bytes = session_options(budget, spill_dir, threads, precision).budget_bytes  # refuses wrong options now
    if spill_dir is not None and not os.path.isdir(spill_dir):
        raise UsageError(f"the spill directory {os.fspath(spill_dir)!r} does not exist")
    if (host_bytes := parse_budget(host_budget)) < 0:
        raise UsageError("the host's budget must be a size")
    folder = None if spill_dir is None else os.path.abspath(spill_dir)
    return cast(M, _wrapped(module, Options(budget_bytes, folder, threads, precision, winograd, host_bytes), loss))


def _wrapped(module: nn.Module, options: Options, loss: Loss | None = None) -> nn.Module:
    """Saved modules refer to this function by name."""
    if driver := driver_of(module):
        module = driver.module
    base: type = type(module)
    layers = frozenset(internals.registry(module, internals.SUBMODULES))
    wrapper: nn.Module = object.__new__(_wrapper_class(base, layers))
    object.__setattr__(wrapper, "__dict__", vars(module))
    object.__setattr__(wrapper, "_lowtide_driver", Driver(module, options, loss))
    return wrapper


@functools.lru_cache
def _wrapper_class(base: type[nn.Module], layers: frozenset[str]) -> type[nn.Module]:
    """A subclass that keeps its own state in slots, so that an instance can share the original's `__dict__`."""

    def reduce(self: nn.Module, protocol: int) -> Any:
        if driver := driver_of(self):
            return _wrapped, (driver.module, driver.options, driver.loss)
        return object.__new__, (base,), self.__getstate__()

    def deepcopy(self: nn.Module, memo: dict[int, object]) -> nn.Module:
        if driver := driver_of(self):
            return _wrapped(copy.deepcopy(driver.module, memo), driver.options, copy.deepcopy(driver.loss, memo))
        return copy.deepcopy(copy.copy(self), memo)

    def shallow_copy(self: nn.Module) -> nn.Module:
        plain = object.__new__(base)
        vars(plain).update(vars(self))
        return _wrapped(plain, driver.options, driver.loss) if (driver := driver_of(self)) else plain

    def refuse_replica(_: nn.Module) -> NoReturn:
        raise UsageError("a wrapped module cannot be replicated by DataParallel: use DistributedDataParallel")

    members = {
        "__slots__": ("_lowtide_driver", "_lowtide_forward"),
        "__module__": base.__module__,
        "__doc__": base.__doc__,
        **methods_of(base, layers),
        "__reduce_ex__": reduce,
        "__deepcopy__": deepcopy,
        "__copy__": shallow_copy,
        internals.REPLICATE_METHOD: refuse_replica,
    }
    return types.new_class(base.__name__, (base,), exec_body=lambda namespace: namespace.update(members))

"""`torch.compile(model, backend="lowtide", options={...})`. PyTorch imports this module through an entry point.

A backend only sees the graphs that TorchDynamo gives it, and so could not tell when Dynamo leaves a function to Python.
The whole of such a `torch.compile` is therefore handed to `wrap`.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import nn

from lowtide.errors import UsageError
from lowtide.torch.internals import dynamo

from . import wrap


def backend(*_: object, **__: object) -> NoReturn:
    raise UsageError('lowtide compiles whole calls, not single graphs: use torch.compile(model, backend="lowtide")')


def _wrapped_function(function: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
    holder = nn.Module()
    holder.forward = function
    if isinstance(module := getattr(function, "__self__", None), nn.Module):
        holder.add_module("module", module)  # so that a call which does not fit leaves that module as it was
    wrapped = wrap(holder, **options)
    return functools.wraps(function)(lambda *args, **kwargs: wrapped(*args, **kwargs))


def _compile(target: Callable[..., Any], options: dict[str, Any], asks_for_more: bool) -> Any:
    if asks_for_more:
        raise UsageError('the backend "lowtide" takes neither a mode nor fullgraph=True')
    if unknown := options.keys() - list(inspect.signature(wrap).parameters)[1:]:
        raise UsageError(f'the backend "lowtide" takes the options of lowtide.torch.wrap, and not {min(unknown)!r}')
    if not isinstance(target, nn.Module):
        return _wrapped_function(target, options)
    return torch.compiler.disable(wrap(target, **options))  # gives the class that torch.compile always returns


dynamo.take_over_compile(backend, _compile)

"""Applies a remedy to the user's code for the length of one dry run, so that its saving can be predicted."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from lowtide.errors import UsageError
from lowtide.torch import internals

from .position import users_line
from .sandbox import Sandbox, patch
from .tensors import map_tensors, tensors_in
from .wrapped import WrappedParts

Forward = Callable[..., Any]


@dataclass(frozen=True)
class Changes:
    """The sets of text have the names of layers, apart from `without_retaining`, which has source lines."""

    wrapped: frozenset[str] = frozenset()
    checkpointed: frozenset[str] = frozenset()
    without_grad: frozenset[str] = frozenset()
    in_float32: frozenset[str] = frozenset()
    without_retaining: frozenset[str] = frozenset()
    unplanned: frozenset[nn.Module] = frozenset()  # the wrapped modules that count as if they were not
    dtype: torch.dtype | None = None  # the type that weights and inputs are converted to
    passes: int = 1  # how many backward passes the built-in step accumulates
    wraps_loss: bool = False  # true if the built-in step has its module and its loss in one wrapped part

    def apply(self, stack: ExitStack, sandbox: Sandbox, parts: WrappedParts, device: str) -> None:
        """The sandbox restores the layers."""
        for layer in sandbox.modules:
            name = sandbox.names[id(layer)]
            for names, changed in (
                (self.checkpointed, _checkpointed),
                (self.without_grad, _without_grad),
                (self.in_float32, partial(_in_float32, device)),
                (self.wrapped, partial(_wrapped, parts, layer)),
            ):
                if name in names:
                    vars(layer)["forward"] = partial(changed, layer.forward)
        for name in ("backward", "grad") if self.without_retaining else ():
            patch(stack, torch.autograd, name, partial(self._backward, getattr(torch.autograd, name), name))

    def _backward(self, original: Forward, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if users_line(traceback.walk_stack(None)) not in self.without_retaining:
            return original(*args, **kwargs)
        position = 2 if name == "backward" else 3
        if len(args) > position:
            return original(*args[:position], None, *args[position + 1 :], **kwargs)
        return original(*args, **kwargs | {"retain_graph": None})


def _checkpointed(forward: Forward, /, *args: Any, **kwargs: Any) -> Any:
    versions = [(x, internals.version_of(x)) for x in tensors_in(args)]
    result = checkpoint(partial(forward, **kwargs), *args, use_reentrant=False, preserve_rng_state=False)
    if any(internals.version_of(x) != version for x, version in versions):
        raise UsageError("a layer that changes its input in place cannot be checkpointed")
    return result


def _without_grad(forward: Forward, /, *args: Any, **kwargs: Any) -> Any:
    with torch.no_grad():
        return forward(*args, **kwargs)


def _in_float32(device: str, forward: Forward, /, *args: Any, **kwargs: Any) -> Any:
    with torch.autocast(device, enabled=False):
        return forward(*map_tensors(lambda x: x.float() if x.is_floating_point() else x, args), **kwargs)


def _wrapped(parts: WrappedParts, layer: nn.Module, forward: Forward, /, *args: Any, **kwargs: Any) -> Any:
    return parts.call_at_smallest_budget(layer, forward, args, kwargs)

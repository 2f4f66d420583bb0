"""Forward hooks on the layers inside a wrapped module.

No layer is called once the module is captured. So the tensors that a hook is to see become further outputs, and it is
called with them after each pass. A hook that changes the computation is captured with it instead.
"""

from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from lowtide.errors import UsageError
from lowtide.torch.internals import (
    BACKWARD_HOOKS,
    BACKWARD_PRE_HOOKS,
    FORWARD_HOOKS,
    FORWARD_PRE_HOOKS,
    has_gradient_hooks,
    registry,
)
from lowtide.torch.structure import flatten

from .guards import contents_of

# One call of a hook: the layer's name, the hook's registry, its key there, and its arguments after the layer.
HookCall = tuple[str, str, int, tuple[object, ...]]

_TABLES = (FORWARD_PRE_HOOKS, FORWARD_HOOKS)
OWN_TABLES = (*_TABLES, BACKWARD_PRE_HOOKS, BACKWARD_HOOKS)
_WEIGHT_HOOKS = (BasePruningMethod, SpectralNorm, WeightNorm)


def hooks_of(modules: Mapping[str, nn.Module]) -> Hashable:
    """A key that identifies the inner layers' hooks. PyTorch itself calls those of the outermost module."""
    return tuple(
        (name, *registry(layer, FORWARD_PRE_HOOKS), None, *registry(layer, FORWARD_HOOKS))
        for name, layer in modules.items()
        if name and (registry(layer, FORWARD_PRE_HOOKS) or registry(layer, FORWARD_HOOKS))
    )


def observers_of(modules: Mapping[str, nn.Module]) -> set[int]:
    """The keys of the hooks that may only observe. Those that compute a layer's weight are known not to."""
    tables = (vars(layer)[table] for layer in modules.values() for table in _TABLES)
    return {key for hooks in tables for key, hook in hooks.items() if not isinstance(hook, _WEIGHT_HOOKS)}


def has_weight_hook(layer: nn.Module) -> bool:
    return any(isinstance(hook, _WEIGHT_HOOKS) for hook in registry(layer, FORWARD_PRE_HOOKS).values())


def refuse_backward_hooks(modules: Mapping[str, nn.Module]) -> None:
    for name, layer in modules.items():
        if name and (registry(layer, BACKWARD_HOOKS) or registry(layer, BACKWARD_PRE_HOOKS)):
            raise UsageError(
                f"layer '{name}' has a backward hook, which would never be called: "
                "wrap the parts before and after that layer separately, or call the original module"
            )


def _recorder(hook_calls: list[HookCall], layer: str, table: str, key: int) -> Callable[..., None]:
    def record(_layer: nn.Module, *arguments: object) -> None:
        tensors, structure = flatten(arguments)
        hook_calls.append((layer, table, key, structure.rebuild([tensor.clone() for tensor in tensors])))

    return record


@contextmanager
def recording_hooks(root: nn.Module, keys: Collection[int]) -> Iterator[list[HookCall]]:
    """Replaces the hooks that have these keys by functions that record their arguments."""
    hook_calls: list[HookCall] = []
    tables = [(name, layer, table, vars(layer)[table]) for name, layer in root.named_modules() for table in _TABLES]
    tables = [(name, layer, table, hooks) for name, layer, table, hooks in tables if name and hooks]
    try:
        for name, layer, table, hooks in tables:
            vars(layer)[table] = OrderedDict(
                (key, _recorder(hook_calls, name, table, key) if key in keys else hook) for key, hook in hooks.items()
            )
        yield hook_calls
    finally:
        for _, layer, table, hooks in tables:
            vars(layer)[table] = hooks


def call_hook(modules: Mapping[str, nn.Module], hook_call: HookCall) -> bool:
    """Calls the hook, and returns whether it changed its arguments or returned a replacement for them."""
    name, table, key, arguments = hook_call
    hook: Any = vars(modules[name])[table].get(key)
    if hook is None:  # an earlier call has removed it
        return False
    tensors, structure = flatten(arguments)
    with torch.inference_mode(False):  # an inference tensor has no version
        tensors = [tensor.clone() if tensor.is_inference() else tensor for tensor in tensors]
    arguments, before = structure.rebuild(tensors), list(map(contents_of, tensors))
    result = hook(modules[name], *arguments)
    if any(has_gradient_hooks(tensor) or tensor.retains_grad for tensor in tensors):
        raise UsageError(
            f"a hook on layer '{name}' asks for a tensor's gradient, which would never arrive: "
            "wrap the parts before and after that layer separately, or call the original module"
        )
    handed_on = arguments[-1] if table == FORWARD_HOOKS else arguments[0]
    changed = before != list(map(contents_of, tensors)) or flatten(arguments)[1] != structure
    return changed or (result is not None and result is not handed_on)

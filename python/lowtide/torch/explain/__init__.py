"""Predicts the memory that PyTorch needs for a module, without running it.

scenario.py makes a dry run of two steps on fake tensors, under the dispatch mode of recorder.py. That leaves a trace
(trace.py) of when each storage was alive, from which findings.py derives the figures. A comparison or a remedy is
another dry run (variants.py), of a scenario with changes (changes.py). wrapped.py stands in for wrapped modules.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from lowtide.errors import UsageError
from lowtide.torch.structure import flatten

from .findings import parse_size
from .operators import Oracle
from .report import Explanation
from .scenario import Scenario, modules_in_reach

__all__ = ["Explanation", "explain"]


def explain(
    module: nn.Module | Callable[..., Any],
    /,
    *args: Any,
    optimizer: Optimizer | Callable[..., Optimizer] | None = None,
    loss: Callable[[Any], Tensor] | None = None,
    step: Callable[..., Any] | None = None,
    grad: bool | None = None,
    autocast: torch.dtype | bool | None = None,
    device: str | torch.device | None = None,
    budget: int | str | None = None,
    kwargs: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Explanation:
    """Says where PyTorch's memory goes in `module(*args, **keywords)`, or in training it, and why.

    Nothing is computed, and the module, its gradients, the optimiser and the random generators stay as they were.
    The module and the inputs may be on the meta device. A step function may take the module's place.

    Args:
        optimizer: trains with it. An optimiser, or its class, or any function from parameters to one.
        loss: trains with it. A function from what the module returns to a scalar; by default, mean squared error.
        step: your own step instead. It is called twice with the inputs, or with the module and the inputs.
        grad: whether gradients are on. By default they are as at this call, and on for training.
        autocast: a 16-bit type, or True for the device's usual one. By default as at this call.
        device: "cpu" or "cuda", which needs no GPU. By default where the weights are.
        budget: a size such as "8G", which the report says the job fits or not, and with how large a batch.
        kwargs: keywords for the module that have one of these names.
    """
    if not isinstance(module, nn.Module):
        if step is not None or not callable(module):
            raise UsageError(f"explain takes a module or a step function first, not {type(module).__name__}")
        step = module
    model = module if isinstance(module, nn.Module) else None
    _check_training(optimizer, loss, step, grad)
    tensors, structure = flatten((args, {**(kwargs or {}), **keywords}))
    layers = modules_in_reach(model, step)
    place = _device(device, layers, tensors)
    trains = optimizer is not None or loss is not None
    scenario = Scenario(
        module=model,
        modes=tuple((layer, layer.training) for layer in layers),
        tensors=tuple(tensors),
        structure=structure,
        step=step,
        loss=loss,
        optimizer=optimizer,
        grad=(trains or torch.is_grad_enabled()) if grad is None else grad,
        autocast=_autocast_type(autocast, place),
        oracle=Oracle(place),
    )
    return Explanation(scenario, None if budget is None else parse_size(budget))


def _check_training(optimizer: object, loss: object, step: object, grad: bool | None) -> None:
    if optimizer is not None and not (isinstance(optimizer, Optimizer) or callable(optimizer)):
        raise UsageError(f"optimizer= takes an optimiser or its class, such as torch.optim.Adam, not {optimizer!r}")
    for name, function in (("loss", loss), ("step", step)):
        if function is not None and not callable(function):
            raise UsageError(f"{name}= takes a function; give the module's own keyword as kwargs={{{name!r}: ...}}")
    if step is not None and (loss is not None or not (optimizer is None or isinstance(optimizer, Optimizer))):
        raise UsageError("a step function computes its own loss and calls its own optimiser")
    if grad is False and (optimizer is not None or loss is not None):
        raise UsageError("training needs gradients: leave out grad=False, or the optimiser and the loss")


def _device(device: str | torch.device | None, layers: list[nn.Module], inputs: list[Tensor]) -> str:
    if device is None:
        tensors = chain(*(layer.parameters(recurse=False) for layer in layers), inputs)
        device = next((tensor.device for tensor in tensors if tensor.device.type not in ("cpu", "meta")), "cpu")
    name = str(device).partition(":")[0]
    if name not in ("cpu", "cuda"):
        raise UsageError(f"explain knows the devices 'cpu' and 'cuda', not {str(device)!r}")
    return name


def _autocast_type(autocast: torch.dtype | bool | None, device: str) -> torch.dtype | None:
    if autocast is None:
        autocast = torch.is_autocast_enabled(device)
    if isinstance(autocast, bool):
        return torch.get_autocast_dtype(device) if autocast else None
    if autocast not in (torch.float16, torch.bfloat16):
        raise UsageError(f"autocast= takes True, torch.bfloat16 or torch.float16, not {autocast!r}")
    return autocast

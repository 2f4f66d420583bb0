"""Makes a BatchNorm with momentum=None traceable. Its own code reads its count of batches as a Python number."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn

from lowtide.torch import internals


@contextmanager
def with_attributes(layer: nn.Module, **attributes: object) -> Iterator[None]:
    """Sets them for the length of the block. Code in the block may already have taken them away again."""
    before = {name: value for name, value in vars(layer).items() if name in attributes}
    vars(layer).update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            vars(layer).pop(name, None)
        vars(layer).update(before)


def _averaging_forward(norm: Any, input: Tensor) -> Tensor:
    with torch.no_grad():
        x, count = input.to(norm.running_mean.dtype), norm.num_batches_tracked + 1
        axes = [0, *range(2, x.dim())]
        norm.running_mean.add_((x.mean(axes) - norm.running_mean) / count)
        norm.running_var.add_((x.var(axes) - norm.running_var) / count)
    return type(norm).forward(norm, input)


@contextmanager
def averaging_in_tensors(layers: Iterable[nn.Module]) -> Iterator[None]:
    """For the length of the block, each such layer has a momentum of 0, and tensor code updates its statistics."""
    with ExitStack() as stack:
        for layer in layers:
            is_training_norm = isinstance(layer, internals.BatchNorm) and layer.training
            if (
                is_training_norm
                and layer.momentum is None
                and layer.track_running_stats
                and "forward" not in vars(layer)
            ):
                stack.enter_context(with_attributes(layer, momentum=0.0, forward=MethodType(_averaging_forward, layer)))
        yield

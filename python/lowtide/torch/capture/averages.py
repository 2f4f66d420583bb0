"""Makes a BatchNorm with momentum=None traceable. Its own code reads its count of batches as a Python number."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn

from lowtide.torch import internals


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
                vars(layer).update(momentum=0.0, forward=MethodType(_averaging_forward, layer))
                stack.callback(setattr, layer, "momentum", None)
                stack.callback(vars(layer).pop, "forward")
        yield

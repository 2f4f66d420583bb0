"""The tensors that one pass through a capture works on."""

from collections.abc import Hashable
from dataclasses import dataclass

import torch
from torch import Tensor

from lowtide.torch.runner import autocast_dtype


@dataclass(frozen=True)
class Invocation:
    inputs: list[Tensor]
    tensors: dict[str, Tensor]  # parameters and buffers
    device: torch.device

    @classmethod
    def of(cls, inputs: list[Tensor], tensors: dict[str, Tensor]) -> "Invocation":
        # As in PyTorch, a scalar tensor may stay on the CPU.
        placed = (tensor.device for tensor in (*inputs, *tensors.values()) if tensor.dim() or not tensor.is_cpu)
        return cls(inputs, tensors, next(placed, torch.device("cpu")))

    def key(self) -> Hashable:
        """All that a capture depends on, apart from its code. Strides decide which operators copy."""
        return (
            tuple((t.shape, t.stride(), t.dtype) for t in (*self.inputs, *self.tensors.values())),
            tuple(isinstance(t, torch.nn.Parameter) or t.requires_grad for t in self.tensors.values()),
            (self.device, torch.is_grad_enabled(), autocast_dtype(self.device), torch.get_default_dtype()),
        )

"""Estimates what a kernel allocates and frees again before it returns.

The CPU rules are fitted to the allocator's events in real runs (bench/explain.py).
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from lowtide.torch import internals

from .corrections import is_channels_last
from .trace import Workspace


def _bytes(tensor: Tensor) -> int:
    return tensor.numel() * tensor.dtype.itemsize


def _blocked_bytes(tensor: Tensor) -> int:
    """The tensor's size in oneDNN's blocked layout, which pads the channels to whole vectors."""
    lanes = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8
    channels = tensor.shape[1]
    return _bytes(tensor) // channels * -(-channels // lanes) * lanes


@dataclass(frozen=True)
class _Convolution:
    x: Tensor
    weight: Tensor
    y: Tensor
    geometry: tuple[Any, ...]  # stride, padding, dilation, transposed, output padding, groups
    backward: bool

    @property
    def channels_last(self) -> bool:
        return is_channels_last(self.x) or is_channels_last(self.weight)

    @property
    def backend(self) -> str:
        return internals.convolution_backend(self.x, self.weight, *self.geometry)

    def on_cpu(self) -> Workspace:
        if not self.x.numel():
            return Workspace()
        if not self.backend.startswith("Slow"):
            return Workspace(self._reordered())
        columns = self._columns()
        return Workspace(columns, self._why_slow() if columns else "")

    def on_cuda(self) -> Workspace:
        """cuDNN's fast kernels are channels-last, and transpose other operands first."""
        return Workspace(0 if self.channels_last else _bytes(self.x) + _bytes(self.weight) + _bytes(self.y))

    def _reordered(self) -> int:
        """The bytes for oneDNN's copies of its operands in its own layout, and for its result in that layout."""
        weight = _bytes(self.weight)
        if self.channels_last:
            return weight
        stride, _, _, transposed, _, _ = self.geometry
        x = _blocked_bytes(self.x) if self.x.shape[1] > 3 else 0  # an image is read as it is
        y = _blocked_bytes(self.y)
        if self.backward:
            return max(x + y, weight, 2 * x if max(stride) > 1 else 0)
        return max(x + weight + y - _bytes(self.y), 2 * y if transposed else y)

    def _columns(self) -> int:
        """The bytes of the fallback's im2col matrix, which has a copy of the input for each tap of the filter."""
        stride, padding, _, transposed, _, _ = self.geometry
        if math.prod(self.weight.shape[2:]) == 1 and max(stride) == 1 and not any(padding):
            return 0
        positions = math.prod((self.x if transposed else self.y).shape[2:])
        backend = self.backend
        whole_batch = backend in ("Slow2d", "Slow3d") or (backend == "SlowTranspose2d" and not self.backward)
        return (len(self.x) if whole_batch else 1) * positions * _bytes(self.weight) // len(self.weight)

    def _why_slow(self) -> str:
        if not replace(self, x=self.x.float(), weight=self.weight.float()).backend.startswith("Slow"):
            return "precision"
        if not replace(self, x=self.x.new_empty(2 * len(self.x), *self.x.shape[1:])).backend.startswith("Slow"):
            return "batch"
        return "shape"


def _fused_attention(x: Tensor, heads: int, hidden: int) -> int:
    """The fused inference kernels of nn.Transformer hold every score, and later the feed-forward activations."""
    scores = _bytes(x) // x.shape[-1] * heads * x.shape[1]
    return max(scores + 2 * _bytes(x), _bytes(x) // x.shape[-1] * hidden + _bytes(x))


def estimate_workspace(device: str, operator: str, args: tuple[Any, ...], result: Any) -> Workspace:
    if operator in ("convolution", "convolution_backward"):
        if operator == "convolution":
            convolution = _Convolution(args[0], args[1], result, args[3:9], backward=False)
        else:
            convolution = _Convolution(args[1], args[2], args[0], args[4:10], backward=True)
        return convolution.on_cpu() if device == "cpu" else convolution.on_cuda()
    if operator == "_native_multi_head_attention":
        return Workspace(_fused_attention(args[0], args[4], 0))
    if operator == "_transformer_encoder_layer_fwd":
        return Workspace(_fused_attention(args[0], args[2], len(args[14])))
    if device == "cpu" and operator in ("native_batch_norm_backward", "mse_loss"):
        return Workspace(_bytes(args[0]))
    return Workspace()

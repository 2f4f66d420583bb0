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
from .tensors import tensors_in
from .trace import Workspace

# These kernels hold this many temporaries of the size of their first operand.
_TEMPORARIES = {"logsumexp": 1, "binary_cross_entropy_with_logits": 2, "huber_loss": 1, "_fft_c2r": 2}
_TEMPORARIES_ON_CPU = {"native_batch_norm_backward": 1, "mse_loss": 1, "smooth_l1_loss": 1, "median": 1, "kthvalue": 3}
# These kernels copy an operand that is not contiguous. Some can also read one that is channels-last.
_NEED_CONTIGUOUS = ("_softmax", "_log_softmax", "native_layer_norm", "im2col", "col2im", "embedding_dense_backward")
_NEED_DENSE = ("upsample_", "_upsample_", "_adaptive_avg_pool", "max_pool", "pixel_", "reflection_pad", "grid_sampler")
_SMALL_UPSAMPLING = 128  # up to this height plus width, the CPU upsamples through channels-last copies
_MOST_UNFOLDED_IMAGES = 32  # by torchvision's deformable convolution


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
        copies = _bytes(self.x) + _bytes(self.weight) + _bytes(self.y)
        return Workspace(0 if self.channels_last else copies, rough=True)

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


def _deformable_convolution(x: Tensor, weight: Tensor, y: Tensor, copies: int) -> Workspace:
    """It unfolds as many images at once as divide the batch, and holds copies of its result or its gradient."""
    images = max(count for count in range(1, _MOST_UNFOLDED_IMAGES + 1) if len(x) % count == 0)
    columns = images * x.shape[1] * math.prod(weight.shape[2:]) * math.prod(y.shape[2:]) * x.dtype.itemsize
    return Workspace(columns + copies * _bytes(y), "shape")


def _dense_copies(operator: str, operands: list[Tensor]) -> int:
    if not operator.startswith(_NEED_CONTIGUOUS + _NEED_DENSE):
        return 0
    takes_channels_last = operator.startswith(_NEED_DENSE)
    return sum(_bytes(x) for x in operands if not (x.is_contiguous() or (takes_channels_last and is_channels_last(x))))


def _converted_copies(operator: str, pointwise: bool, operands: list[Tensor], result: Any) -> int:
    """The CPU's kernels take one type, so an operand of another is converted first."""
    if not isinstance(result, Tensor) or result.dtype is torch.bool or not (pointwise or operator == "sum"):
        return 0
    if operator in ("where", "masked_fill", "masked_fill_"):  # they read a mask as it is
        operands = [x for x in operands if x.dtype is not torch.bool]
    return sum(x.numel() * result.dtype.itemsize for x in operands if x.dtype != result.dtype and x.dim())


def estimate_workspace(device: str, operator: str, pointwise: bool, args: tuple[Any, ...], result: Any) -> Workspace:
    if operator in ("convolution", "convolution_backward"):
        if operator == "convolution":
            convolution = _Convolution(args[0], args[1], result, args[3:9], backward=False)
        else:
            convolution = _Convolution(args[1], args[2], args[0], args[4:10], backward=True)
        own = convolution.on_cpu() if device == "cpu" else convolution.on_cuda()
        strided = (x for x in (convolution.x, convolution.y) if not (x.is_contiguous() or is_channels_last(x)))
        return replace(own, nbytes=own.nbytes + sum(map(_bytes, strided)))  # such an operand is copied first
    if operator == "_native_multi_head_attention":
        return Workspace(_fused_attention(args[0], args[4], 0))
    if operator == "_transformer_encoder_layer_fwd":
        return Workspace(_fused_attention(args[0], args[2], len(args[14])))
    if operator == "torchvision::deform_conv2d":
        return _deformable_convolution(args[0], args[1], result, copies=2)
    if operator == "torchvision::_deform_conv2d_backward":
        return _deformable_convolution(args[1], args[2], args[0], copies=1 + (not args[0].is_contiguous()))
    if device == "cpu" and operator == "upsample_bilinear2d" and sum(result.shape[2:]) <= _SMALL_UPSAMPLING:
        return Workspace(0 if is_channels_last(args[0]) else _bytes(args[0]) + _bytes(result))
    if operator == "_ctc_loss_backward":  # a second table, for the alignments from the end
        return Workspace(_bytes(args[6]))
    operands = tensors_in(args)
    temporaries = _TEMPORARIES.get(operator, 0) + (device == "cpu") * _TEMPORARIES_ON_CPU.get(operator, 0)
    temporaries += operator == "roll" and len(args[1]) > 1  # it rolls one axis at a time
    converted = _converted_copies(operator, pointwise, operands, result) if device == "cpu" else 0
    return Workspace((temporaries and temporaries * _bytes(args[0])) + _dense_copies(operator, operands) + converted)

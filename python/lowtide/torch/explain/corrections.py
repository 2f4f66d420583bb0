"""Corrects PyTorch's fake kernels where the real kernel's output has another size or layout."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from .tensors import Spec

LSTM = "mkldnn_rnn_layer"

# These losses reduce in place: the scalar that they return keeps the storage of the unreduced loss.
_SHRUNK_LOSSES = {"mse_loss", "smooth_l1_loss", "binary_cross_entropy", "soft_margin_loss"}
# On the CPU, the first output of these operators is channels-last if the argument at this position is. Layouts matter
# because they decide which later calls must copy.
_LAID_OUT_AS = {
    "native_batch_norm_backward": 1,
    "reflection_pad2d": 0,
    "replication_pad2d": 0,
    "reflection_pad2d_backward": 1,
    "replication_pad2d_backward": 1,
}
_ALWAYS_CONTIGUOUS = {"mse_loss_backward", "smooth_l1_loss_backward", "huber_loss_backward", "log_sigmoid_forward"}
_PAGE = 4096


def _like_first(x: Tensor, *_: Any) -> Tensor:
    return x.new_empty(x.shape)


def _like_second(_: Tensor, x: Tensor, *_rest: Any) -> Tensor:
    return x.new_empty(x.shape)


def _ctc_loss(log_probs: Tensor, _: Tensor, __: list[int], target_lengths: list[int], *_rest: Any) -> Any:
    """The losses, and the table of every alignment's probability that is saved for the backward pass."""
    steps, batch, _classes = log_probs.shape
    return log_probs.new_empty(batch), log_probs.new_empty(batch, steps, 2 * max(target_lengths) + 1)


def _multi_head_attention(query: Tensor, *args: Any) -> tuple[Tensor, Tensor | None]:
    heads, (need_weights, averaged, *_) = args[3], (*args[9:], True, True)
    batch, length, _ = query.shape
    weights = (batch, length, length) if averaged else (batch, heads, length, length)
    return query.new_empty(query.shape), query.new_empty(weights) if need_weights else None


# PyTorch has no fake kernels for nn.Transformer's inference path, some losses, and the samplers behind Beta and Gamma.
MISSING_KERNELS: dict[str, Callable[..., Any]] = {
    "_transformer_encoder_layer_fwd": _like_first,
    "_native_multi_head_attention": _multi_head_attention,
    "_ctc_loss": _ctc_loss,
    "_ctc_loss_backward": _like_second,
    "multi_margin_loss_backward": _like_second,
    "multilabel_margin_loss_backward": _like_second,
    "_sample_dirichlet": _like_first,
    "_standard_gamma": _like_first,
}


def is_channels_last(tensor: Tensor) -> bool:
    return tensor.dim() in (4, 5) and tensor.stride(1) == 1 and not tensor.is_contiguous()


def _laid_out(spec: Spec, *, channels_last: bool) -> Spec:
    layout = torch.contiguous_format
    if channels_last:
        layout = torch.channels_last if len(spec.shape) == 4 else torch.channels_last_3d
    return spec._replace(strides=torch.empty(spec.shape, device="meta", memory_format=layout).stride())


@cache
def _state_planes() -> int:
    """How many planes of states oneDNN's LSTM saves, which varies by version. In a tiny layer each takes a page."""
    x, weight, bias = (torch.zeros(shape, dtype=torch.float32, device="cpu") for shape in ((1, 1, 1), (4, 1), (4,)))
    options = {"reverse": False, "batch_sizes": [], "mode": 2, "hidden_size": 1, "num_layers": 1}
    flags = {"has_biases": True, "bidirectional": False, "batch_first": False, "train": True}
    reserve = torch.mkldnn_rnn_layer(x, weight, weight, bias, bias, x[0], x[0], **options, **flags)[3]
    return int(reserve.nbytes) // _PAGE - 2


def _lstm_reserve(x: Tensor, hidden: int) -> Spec:
    """What oneDNN saves for the backward pass: the gates, the outputs, and planes of states, two of them the cell's."""
    steps, batch, features = x.shape

    def padded(width: int) -> int:
        width = -(-width // 16) * 16
        return width + 16 * (width % 256 == 0)

    def plane(rows: int, width: int) -> int:
        return -(-rows * batch * width * x.dtype.itemsize // _PAGE) * _PAGE

    rows = 2 * (steps + 1)
    states = (_state_planes() - 2) * plane(rows, padded(max(features, hidden))) + 2 * plane(rows, hidden)
    nbytes = plane(steps, padded(4 * hidden)) + plane(steps, padded(hidden)) + states
    return Spec((nbytes,), (1,), torch.uint8, nbytes)


def corrected(device: str, operator: str, args: tuple[Any, ...], position: int, spec: Spec) -> Spec:
    if operator in _SHRUNK_LOSSES:
        return spec._replace(nbytes=max(1, args[0].numel(), args[1].numel()) * spec.dtype.itemsize)
    if operator == "col2im":  # its result starts as large as its input, and keeps that storage
        return spec._replace(nbytes=max(spec.nbytes, args[0].numel() * spec.dtype.itemsize))
    if device == "cpu" and operator in _LAID_OUT_AS and position == 0 and len(spec.shape) > 3:
        return _laid_out(spec, channels_last=is_channels_last(args[_LAID_OUT_AS[operator]]))
    if operator in _ALWAYS_CONTIGUOUS:
        return _laid_out(spec, channels_last=False)
    if operator == LSTM and position == 3 and torch.is_grad_enabled():
        return _lstm_reserve(args[0], hidden=args[10])
    return spec

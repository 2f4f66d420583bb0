"""The fake quantisation of quantisation-aware training: values are rounded, and gradients pass straight through."""

from __future__ import annotations

import torch
from torch import Tensor

from .intrinsics import with_gradient_of
from .table import rewrites

_SCALE_OF_ZEROS, _SMALLEST_SCALE = 0.1, 6.1e-5  # as PyTorch's kernel chooses them


def _along(values: Tensor, x: Tensor, axis: int) -> Tensor:
    return values.reshape([-1 if index == axis % x.dim() else 1 for index in range(x.dim())])


@rewrites("fake_quantize_per_tensor_affine.tensor_qparams")
def per_tensor(x: Tensor, scale: Tensor, zero_point: Tensor, lowest: int, highest: int) -> Tensor:
    return _quantised(x, scale.reshape(()), zero_point.reshape(()), lowest, highest)


@rewrites("fake_quantize_per_tensor_affine")
def by_numbers(x: Tensor, scale: float, zero_point: int, lowest: int, highest: int) -> Tensor:
    numbers = (torch.full((), number, dtype=torch.float32, device=x.device) for number in (scale, zero_point))
    return _quantised(x, next(numbers), next(numbers), lowest, highest)


@rewrites("fake_quantize_per_channel_affine")
def per_channel(x: Tensor, scale: Tensor, zero_point: Tensor, axis: int, lowest: int, highest: int) -> Tensor:
    if zero_point.is_floating_point():  # such a zero point is added before the rounding
        return NotImplemented
    return _quantised(x, _along(scale, x, axis), _along(zero_point, x, axis), lowest, highest)


def _quantised(x: Tensor, scale: Tensor, zero_point: Tensor, lowest: int, highest: int) -> Tensor:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    level = (wide * (1 / scale)).round() + zero_point
    value = (torch.where(level.isnan(), lowest, level).clamp(lowest, highest) - zero_point) * scale
    return with_gradient_of(value, torch.where((level >= lowest) & (level <= highest), wide, 0)).to(x.dtype)


def _scale_and_zero_point(low: Tensor, high: Tensor, lowest: int, highest: int, symmetric: bool) -> list[Tensor]:
    """The grid that covers the range from `low` to `high`, and has 0 on it."""
    steps, is_centred = highest - lowest, (low < 0) & (high > 0) & symmetric
    below, above = steps // 2 + 1, steps // 2
    step = torch.maximum(-low / below, high / above).double()
    low = torch.where(is_centred, (-step * below).float(), low.clamp(max=0)).double()
    high = torch.where(is_centred, (step * above).float(), high.clamp(min=0)).double()
    scale = ((high - low) / steps).float()
    is_empty = (1 / scale).isinf()
    zero_point = torch.where(is_empty, lowest if abs(lowest) < abs(highest) else highest, lowest - low / scale)
    zero_point = torch.where(is_centred, (lowest + highest) / 2, zero_point).round().clamp(lowest, highest)
    return [torch.where(is_empty, _SCALE_OF_ZEROS, scale.clamp(min=_SMALLEST_SCALE)), zero_point]


def observe_and_quantise(
    x: Tensor, observes: Tensor, quantises: Tensor, low: Tensor, high: Tensor, scale: Tensor, zero_point: Tensor,
    rate: float, lowest: int, highest: int, axis: int, by_channel: bool = False, symmetric: bool = False,
) -> Tensor:  # fmt: skip
    """Stands for `torch.fused_moving_avg_obs_fake_quant`. It changes its operands, which a rewrite may not do."""
    is_observing, is_quantising = observes.reshape(()) != 0, quantises.reshape(()) != 0
    with torch.no_grad():
        others = [index for index in range(x.dim()) if not by_channel or index != axis % x.dim()]
        for running, extreme in ((low, torch.amin), (high, torch.amax)):
            seen = (extreme(x, others) if others else x).to(running.dtype).reshape(running.shape)
            moved = torch.where(running.isinf(), seen, running + rate * (seen - running))
            running.copy_(torch.where(is_observing, moved, running))
        for kept, new in zip(
            (scale, zero_point), _scale_and_zero_point(low, high, lowest, highest, symmetric), strict=True
        ):
            kept.copy_(torch.where(is_quantising, new.to(kept.dtype), kept))
    grid = (scale, zero_point)
    y = per_channel(x, *grid, axis, lowest, highest) if by_channel else per_tensor(x, *grid, lowest, highest)
    return torch.where(is_quantising, y, x)


def size_observer(low: Tensor, high: Tensor, scale: Tensor, zero_point: Tensor, channels: int) -> None:
    """Gives the tensors of a new observer an entry for each channel, as the fused operator does in its first call."""
    if not low.numel():
        for tensor, start in ((low, torch.inf), (high, -torch.inf), (scale, 1), (zero_point, 0)):
            tensor.resize_(channels).fill_(start)

"""Keeps SyncBatchNorm inside the graph. Only its statistics leave, in a foreign call to the other processes."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import MethodType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, distributed, nn

from lowtide.torch import internals
from lowtide.torch.capture.averages import with_attributes
from lowtide.torch.capture.foreign_calls import EXCHANGE

from .call import running_call


@torch.library.custom_op(EXCHANGE, mutates_args=())
def all_reduce(x: Tensor, group: str) -> Tensor:
    total, call = x.clone(memory_format=torch.contiguous_format), running_call()
    if not (call and call.rehearsal):  # the other processes take no part in a rehearsal
        distributed.all_reduce(total, group=internals.process_group_named(group))
    return total


all_reduce.register_fake(lambda x, group: x.new_empty(x.shape))
all_reduce.register_autograd(
    lambda ctx, gradient: (all_reduce(gradient, ctx.group), None),
    setup_context=lambda ctx, inputs, output: setattr(ctx, "group", inputs[1]),
)


def _shared_statistics(x: Tensor, group: str, rank: int, processes: int) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the variance and the count of each channel's values in all processes."""
    axes, channels = [0, *range(2, x.dim())], x.shape[1]
    variance, mean = torch.var_mean(x, axes, correction=0) if x.numel() else (x.sum(axes), x.sum(axes))
    own = torch.stack([mean, variance, torch.full_like(mean, x.numel() // channels)])
    means, variances, counts = all_reduce(F.pad(own[None], (0, 0, 0, 0, rank, processes - rank - 1)), group).unbind(1)
    count = counts.detach().sum(0)
    shares = counts.detach() / count
    mean = (shares * means).sum(0)
    return mean, (shares * (variances + (means - mean).square())).sum(0), count


def _update_running_statistics(norm: Any, mean: Tensor, variance: Tensor, count: Tensor) -> None:
    share = 1 / (norm.num_batches_tracked + 1) if norm.momentum is None else norm.momentum
    norm.num_batches_tracked.add_(1)
    norm.running_mean.add_((mean - norm.running_mean) * share)
    norm.running_var.add_((variance * count / (count - 1) - norm.running_var) * share)


def _synchronised_forward(norm: Any, input: Tensor) -> Tensor:
    x = input.to(torch.promote_types(input.dtype, torch.float32))
    mean, variance, count = _shared_statistics(x, *norm.lowtide_place)
    if norm.track_running_stats:
        with torch.no_grad():
            _update_running_statistics(norm, mean, variance, count)
    by_channel, scale = (-1, *[1] * (x.dim() - 2)), (variance + norm.eps).rsqrt()
    y = (x - mean.view(by_channel)) * (scale if norm.weight is None else scale * norm.weight).view(by_channel)
    return (y if norm.bias is None else y + norm.bias.view(by_channel)).to(input.dtype)


@contextmanager
def synchronising_in_tensors(layers: Iterable[nn.Module]) -> Iterator[None]:
    """For the length of the block, each SyncBatchNorm that has to exchange statistics does so by the code above."""
    with ExitStack() as stack:
        for layer in layers if distributed.is_available() and distributed.is_initialized() else ():
            is_plain = type(layer).forward is nn.SyncBatchNorm.forward and "forward" not in vars(layer)
            if not (is_plain and layer.training):
                continue
            group = layer.process_group or distributed.group.WORLD
            if group.size() > 1:
                place = (str(group.group_name), group.rank(), group.size())
                forward = MethodType(_synchronised_forward, layer)
                stack.enter_context(with_attributes(layer, lowtide_place=place, forward=forward))
        yield

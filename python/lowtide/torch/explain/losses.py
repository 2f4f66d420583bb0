"""Takes the place of torch.ctc_loss, which writes its lengths into tensors that a dry run has no memory for."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from .sandbox import patch
from .tensors import FakeTensor, backing_of


def _longest(lengths: Tensor | Sequence[int], targets: Tensor, steps: int) -> int:
    """If the lengths are not known, the longest that the targets' shape allows."""
    if isinstance(lengths, FakeTensor) and backing_of(lengths).values is None:
        return min(targets.shape[-1], steps)
    return int(lengths.max()) if isinstance(lengths, Tensor) else int(max(lengths))


def imitate_ctc_loss(stack: ExitStack) -> None:
    original = torch.ctc_loss

    def ctc_loss(log_probs: Tensor, targets: Tensor, input_lengths: Any, target_lengths: Any, *options: Any) -> Tensor:
        if not isinstance(log_probs, FakeTensor):  # another thread's
            return original(log_probs, targets, input_lengths, target_lengths, *options)
        scores = log_probs if log_probs.dim() == 3 else log_probs.unsqueeze(1)
        steps, batch, _ = scores.shape
        lengths = [steps] * batch, [_longest(target_lengths, targets, steps)] * batch
        wide = scores.to(torch.promote_types(scores.dtype, torch.float32))
        losses = torch.ops.aten._ctc_loss.default(wide, targets, *lengths)[0]
        is_reduced = len(options) < 2 or options[1] or log_probs.dim() == 2
        return losses.sum() if is_reduced else losses

    patch(stack, torch, "ctc_loss", ctc_loss)

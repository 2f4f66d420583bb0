"""The losses whose decompositions in PyTorch are missing, or have the wrong gradient at a kink."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from lowtide.torch.operators.table import rewrites

NONE, MEAN, SUM = range(3)


def _reduced(terms: Tensor, reduction: int, weight: Tensor | None = None) -> Tensor:
    terms = terms if weight is None else terms * weight
    return terms if reduction == NONE else terms.mean() if reduction == MEAN else terms.sum()


@rewrites("nll_loss_nd", "nll_loss", "nll_loss2d")
def nll_loss(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int, smoothing: float = 0
) -> Tensor:
    """A mask picks the classes, because that streams where a gather would not."""
    axis, counts = min(1, x.dim() - 1), target != ignored
    along = [-1, *[1] * (x.dim() - axis - 1)]
    chosen = torch.arange(x.shape[axis], device=x.device).view(along) == target.unsqueeze(axis)
    weights = x.new_ones(()) if weight is None else weight.view(along)
    terms = -torch.where(chosen, x * weights, 0).sum(axis)
    if smoothing:
        terms = (1 - smoothing) * terms - smoothing * (x * weights).mean(axis)
    terms = torch.where(counts, terms, 0)
    if reduction != MEAN:
        return _reduced(terms, reduction)
    return terms.sum() / (counts if weight is None else (chosen * weights).sum(axis) * counts).sum()


@rewrites("cross_entropy_loss")
def cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int, smoothing: float
) -> Tensor:
    axis = min(1, x.dim() - 1)
    logarithms = x.log_softmax(axis)
    if not target.is_floating_point():
        return nll_loss(logarithms, target, weight, reduction, ignored, smoothing)
    terms = logarithms * (target * (1 - smoothing) + smoothing / x.shape[axis])
    if weight is not None:
        terms = terms * weight.view(-1, *[1] * (x.dim() - axis - 1))
    return _reduced(-terms.sum(axis), reduction)


@rewrites("binary_cross_entropy_with_logits")
def bce_with_logits(
    x: Tensor, target: Tensor, weight: Tensor | None, positive: Tensor | None, reduction: int
) -> Tensor:
    surprise = F.softplus(-x) if positive is None else F.softplus(-x) * (1 + (positive - 1) * target)
    return _reduced((1 - target) * x + surprise, reduction, weight)


@rewrites("binary_cross_entropy")
def bce(x: Tensor, target: Tensor, weight: Tensor | None, reduction: int) -> Tensor:
    def logarithm(p: Tensor) -> Tensor:
        return torch.where(p > 0, p.masked_fill(p <= 0, 1).log(), -100)

    return _reduced(-(target * logarithm(x) + (1 - target) * logarithm(1 - x)), reduction, weight)

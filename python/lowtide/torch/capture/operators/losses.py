"""The losses whose decompositions in PyTorch are missing, skip a check, or have another gradient than its kernels."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from .functions import with_derivatives
from .intrinsics import within
from .table import rewrites

NONE, MEAN, SUM = range(3)
LEAST_LOGARITHM, LEAST_VARIANCE = -100, 1e-12  # PyTorch's binary cross-entropy clamps at these


def _wide(x: Tensor) -> Tensor:
    """At least float32, as a sum or a count over an image's pixels overflows float16. The result is cast back later."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _reduced(terms: Tensor, reduction: int, weight: Tensor | None = None) -> Tensor:
    terms = terms if weight is None else terms * weight
    return terms if reduction == NONE else terms.mean() if reduction == MEAN else terms.sum()


@rewrites("nll_loss_nd", "nll_loss", "nll_loss2d")
def nll_loss(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int, smoothing: float = 0
) -> Tensor:
    """A mask picks the classes, because that streams where a gather would not."""
    x, axis = _wide(x), min(1, x.dim() - 1)
    target = target.long() if axis else target.long().reshape(())
    counts, along = target != ignored, [-1, *[1] * (x.dim() - axis - 1)]
    label = within(torch.where(counts, target, 0), 0, x.shape[axis] - 1, "the label")
    chosen = torch.arange(x.shape[axis], device=x.device).view(along) == label.unsqueeze(axis)
    shares = 1 if weight is None else torch.where(chosen, _wide(weight).view(along), 0).sum(axis)
    shares = torch.where(counts, shares, 0)
    terms = -torch.where(chosen, x, 0).sum(axis) * shares
    if smoothing:
        terms = (1 - smoothing) * terms - smoothing * (x if weight is None else x * weight.view(along)).mean(axis)
    terms = torch.where(counts, terms, 0)
    return terms.sum() / shares.sum() if reduction == MEAN else _reduced(terms, reduction)


@rewrites("cross_entropy_loss")
def cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int, smoothing: float
) -> Tensor:
    axis = min(1, x.dim() - 1)
    logarithms = _wide(x).log_softmax(axis)
    if not target.is_floating_point():
        return nll_loss(logarithms, target, weight, reduction, ignored, smoothing)
    terms = logarithms * (_wide(target) * (1 - smoothing) + smoothing / x.shape[axis] if smoothing else target)
    if weight is not None:
        terms = terms * weight.view(-1, *[1] * (x.dim() - axis - 1))
    return _reduced(-terms.sum(axis), reduction)


@rewrites("binary_cross_entropy_with_logits")
def bce_with_logits(
    x: Tensor, target: Tensor, weight: Tensor | None, positive: Tensor | None, reduction: int
) -> Tensor:
    x, target = _wide(x), _wide(target)
    if positive is None:
        terms = (1 - target) * x - F.logsigmoid(x)
        by_input, by_target = x.sigmoid() - target, -x
    else:
        terms = (1 - target) * x - F.logsigmoid(x) * (1 + (_wide(positive) - 1) * target)
        by_input = (positive * target + 1 - target) * x.sigmoid() - positive * target
        by_target = F.logsigmoid(-x) - positive * F.logsigmoid(x)
    return _reduced(with_derivatives(terms, (x, by_input), (target, by_target)), reduction, weight)


@rewrites("binary_cross_entropy")
def bce(x: Tensor, target: Tensor, weight: Tensor | None, reduction: int) -> Tensor:
    x, target = within(_wide(x), 0, 1, "the probability"), within(_wide(target).view(x.shape), 0, 1, "the target")
    yes, no = x.log(), (-x).log1p()
    terms = (target - 1) * no.clamp(min=LEAST_LOGARITHM) - target * yes.clamp(min=LEAST_LOGARITHM)
    by_input = (x - target) / ((1 - x) * x).clamp(min=LEAST_VARIANCE)
    return _reduced(with_derivatives(terms, (x, by_input), (target, no - yes)), reduction, weight)


@rewrites("huber_loss")
def huber(x: Tensor, target: Tensor, reduction: int, delta: float) -> Tensor:
    error = _wide(x) - _wide(target)
    terms = torch.where(error.abs() < delta, error * error / 2, delta * (error.abs() - delta / 2))
    return _reduced(with_derivatives(terms, (error, error.clamp(-delta, delta))), reduction)


@rewrites("smooth_l1_loss")
def smooth_l1(x: Tensor, target: Tensor, reduction: int, beta: float) -> Tensor:
    return huber(x, target, reduction, beta) / beta if beta else _reduced((_wide(x) - _wide(target)).abs(), reduction)


@rewrites("multi_margin_loss")
def multi_margin(x: Tensor, target: Tensor, power: int, margin: float, weight: Tensor | None, reduction: int) -> Tensor:
    scores = torch.atleast_2d(_wide(x))
    label = within(target.view(-1, 1), 0, scores.shape[1] - 1, "the label")
    excess = margin - scores.gather(1, label) + scores
    others = torch.arange(scores.shape[1], device=x.device) != label
    violated = others & (excess > 0)
    terms = torch.where(violated, excess, 0) ** power
    if weight is not None:
        terms = terms * torch.where(violated, weight[label], 0)
    return _reduced(terms.mean(1).view(target.shape), reduction)

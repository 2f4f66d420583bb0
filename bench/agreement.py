"""Judges whether a training step through lowtide has the effects of PyTorch's: loss, gradients and buffers."""

from __future__ import annotations

import copy
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

import lowtide.torch

Effects = dict[str, Tensor]

NUDGE = 1e-5


@dataclass(frozen=True)
class Job:
    """A model with one batch. Its loss is `loss(model(*inputs), target)`, which a wrapped model computes itself."""

    model: nn.Module
    inputs: tuple[Any, ...]
    target: Any
    loss: Callable[[Any, Any], Tensor] | None

    def copy(self) -> Job:
        return replace(self, model=copy.deepcopy(self.model))

    def wrapped(self, budget: int | str) -> Job:
        return replace(self, model=lowtide.torch.wrap(self.model, budget, loss=self.loss), loss=None)

    def nudged(self) -> Job:
        return replace(self, inputs=tuple(map(_nudged, self.inputs)))

    def step(self) -> Tensor:
        """The forward and the backward pass, with the same random numbers each time."""
        self.model.zero_grad()
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            if self.loss:
                loss = self.loss(self.model(*self.inputs), self.target)
            else:
                loss = self.model(*self.inputs, target=self.target)
            loss.backward()
        return loss.detach()

    def effects(self) -> Effects:
        """The loss of a step, the gradients, and how far each buffer or frozen parameter moves. Undoes those moves."""
        before = {name: tensor.clone() for name, tensor in self.state().items()}
        found = {"loss": self.step()}
        found |= {name: weight.grad for name, weight in self.model.named_parameters() if weight.grad is not None}
        for name, tensor in self.state().items():
            found[name] = tensor.detach().float() - before[name].float()
            tensor.data = before[name]
        return found

    def state(self) -> dict[str, Tensor]:
        frozen = {name: weight for name, weight in self.model.named_parameters() if not weight.requires_grad}
        return frozen | dict(self.model.named_buffers())


def _nudged(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_nudged, value))
    is_real = isinstance(value, Tensor) and value.is_floating_point()
    return value * (1 + NUDGE * torch.randn_like(value)) if is_real else value


def _norm(tensor: Tensor) -> float:
    return float(tensor.double().norm().nan_to_num(float("inf")))


def _layer_of(name: str) -> str:
    return name.rpartition(".")[0]


@dataclass(frozen=True)
class Verdict:
    worst: str  # the tensor whose error is the largest share of its tolerance
    share: float  # above 1, the step is wrong
    # These two are medians over the gradients, relative to each one's norm.
    error: float
    tolerance: float


class Reference:
    """PyTorch's effects, and a tolerance for each.

    A deep network's gradient is sensitive to rounding, since a ReLU or a maximum may flip. So the tolerance is
    measured: five times what PyTorch's own result moves when the inputs move by one part in 100,000, plus 0.1%.
    """

    def __init__(self, job: Job) -> None:
        self.expected, nudged = job.effects(), job.nudged().effects()
        state = job.state()
        self.norms = {name: _norm(values) for name, values in self.expected.items()}
        self.gradients = self.expected.keys() - state.keys() - {"loss"}
        # A bias before a normalisation has a gradient of pure rounding, whose size follows the layer's other gradients.
        layers: dict[str, float] = defaultdict(float)
        for name in self.gradients:
            layers[_layer_of(name)] += self.norms[name]
        rounding = {name: 1e-5 * layers[_layer_of(name)] for name in self.gradients}
        rounding |= {name: 1e-6 * (1 + _norm(tensor)) for name, tensor in state.items()}
        self.tolerances = {
            name: 1e-3 * self.norms[name] + 5 * _norm(values - nudged[name]) + rounding.get(name, 0)
            for name, values in self.expected.items()
        }

    def judge(self, found: Effects) -> Verdict:
        if odd := found.keys() ^ self.expected.keys():
            return Verdict(min(odd), float("inf"), float("inf"), float("inf"))
        errors = {name: _norm(found[name] - values) for name, values in self.expected.items()}
        shares = {name: error / max(self.tolerances[name], 1e-30) for name, error in errors.items()}
        worst = max(shares, key=shares.__getitem__)
        return Verdict(worst, shares[worst], self._typical(errors), self._typical(self.tolerances))

    def _typical(self, sizes: dict[str, float]) -> float:
        """A gradient of zero proves nothing, so it counts as a size of 100%."""
        return statistics.median(sizes[name] / self.norms[name] if self.norms[name] else 1 for name in self.gradients)

"""Judges whether a training step through lowtide has the effects of PyTorch's: loss, gradients and buffers."""

from __future__ import annotations

import functools
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

import lowtide.torch

Effects = dict[str, Tensor]

NUDGES = (1e-6, 1e-5, 1e-5)  # relative to each element of the inputs


@dataclass(frozen=True)
class Job:
    """A model with one batch. Its loss is `loss(model(*inputs), target)`, which a wrapped model computes itself."""

    model: nn.Module
    inputs: tuple[Any, ...]
    target: Any
    loss: Callable[[Any, Any], Tensor] | None

    def wrapped(self, budget: int | str) -> Job:
        return replace(self, model=lowtide.torch.wrap(self.model, budget, loss=self.loss), loss=None)

    def nudged(self, size: float) -> Job:
        return replace(self, inputs=_changed(self.inputs, lambda x: x * (1 + size * torch.randn_like(x))))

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

    def effects_in_float64(self) -> Effects | None:
        """None if the model's code insists on float32."""
        inputs, target = _changed((self.inputs, self.target), Tensor.double)
        self.model.zero_grad()  # converting the model would convert the gradients that were handed out earlier
        try:
            return Job(self.model.double(), inputs, target, self.loss).effects()
        except RuntimeError:
            return None
        finally:
            self.model.zero_grad()
            self.model.float()

    def state(self) -> dict[str, Tensor]:
        frozen = {name: weight for name, weight in self.model.named_parameters() if not weight.requires_grad}
        return frozen | dict(self.model.named_buffers())


def _changed(value: Any, change: Callable[[Tensor], Tensor]) -> Any:
    """Changes the real tensors in tuples and lists. A detector's annotations are dicts, and stay as they are."""
    if isinstance(value, tuple | list):
        return type(value)(_changed(part, change) for part in value)
    return change(value) if isinstance(value, Tensor) and value.is_floating_point() else value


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
    measured: five times what PyTorch's own result moves when the inputs are nudged, plus 0.1%.

    The rounding may also be PyTorch's, so a tensor that misses is compared with the result in float64 as well. Only if
    it still misses are the further `nudges` tried.
    """

    def __init__(self, job: Job, nudges: Sequence[float] = NUDGES) -> None:
        self._job, self._nudges, self._expected = job, list(nudges), job.effects()
        self._norms = {name: _norm(values) for name, values in self._expected.items()}
        state = job.state()
        self._gradients = self._expected.keys() - state.keys() - {"loss"}
        # A bias before a normalisation has a gradient of pure rounding, whose size follows the layer's other gradients.
        layers: dict[str, float] = defaultdict(float)
        for name in self._gradients:
            layers[_layer_of(name)] += self._norms[name]
        self._rounding = {name: 1e-5 * layers[_layer_of(name)] for name in self._gradients}
        self._rounding |= {name: 1e-6 * (1 + _norm(tensor)) for name, tensor in state.items()}
        self._tolerances = dict.fromkeys(self._expected, 1e-30)
        self._nudge()

    def _nudge(self) -> None:
        for name, values in self._job.nudged(self._nudges.pop(0)).effects().items():
            tolerance = 1e-3 * self._norms[name] + 5 * _norm(values - self._expected[name])
            self._tolerances[name] = max(self._tolerances[name], tolerance + self._rounding.get(name, 0))

    @functools.cached_property
    def _exact(self) -> Effects | None:
        return self._job.effects_in_float64()

    def _misses(self, errors: dict[str, float]) -> bool:
        return any(error > self._tolerances[name] for name, error in errors.items())

    def judge(self, found: Effects) -> Verdict:
        if odd := found.keys() ^ self._expected.keys():
            return Verdict(min(odd), float("inf"), float("inf"), float("inf"))
        errors = {name: _norm(found[name] - values) for name, values in self._expected.items()}
        if self._misses(errors) and self._exact:
            errors = {name: min(error, _norm(found[name] - self._exact[name])) for name, error in errors.items()}
        while self._misses(errors) and self._nudges:
            self._nudge()
        shares = {name: error / self._tolerances[name] for name, error in errors.items()}
        worst = max(shares, key=shares.__getitem__)
        return Verdict(worst, shares[worst], self._typical(errors), self._typical(self._tolerances))

    def _typical(self, sizes: dict[str, float]) -> float:
        """A gradient of zero proves nothing, so it counts as a size of 100%."""
        norms = self._norms
        return statistics.median(sizes[name] / norms[name] if norms[name] else 1 for name in self._gradients)

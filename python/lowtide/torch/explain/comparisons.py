"""What the peak would be with another batch size, without gradients, with or without autocast, or under `wrap`."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch

from lowtide.errors import UsageError
from lowtide.sizes import format_bytes

from .extrapolate import predict
from .scenario import Scenario
from .trace import ACTIVATIONS, FORWARD, UPDATE

_LARGEST_BATCH = 1 << 31
# `wrap` is only compared unasked up to this many operators, since capturing and planning take about 10 ms for each.
_LONGEST_CAPTURE = 800


@dataclass(frozen=True)
class Comparison:
    name: str
    label: str
    peak_bytes: int | None  # None if the variant cannot run, and the note then says why
    note: str = ""


class Variants:
    """Predicts the peaks of a scenario's variants, with one dry run for each."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.trace = predict(scenario)
        self._peaks: dict[tuple[object, ...], int] = {self._key(scenario): self.trace.peak_bytes}

    @staticmethod
    def _key(scenario: Scenario) -> tuple[object, ...]:
        return scenario.grad, scenario.autocast, scenario.batch

    def _peak(self, scenario: Scenario) -> int:
        if (key := self._key(scenario)) not in self._peaks:
            trace = predict(scenario)
            if trace.stop and not self.trace.stop:
                raise UsageError(trace.stop.reason)
            self._peaks[key] = trace.peak_bytes
        return self._peaks[key]

    def _peak_if_possible(self, scenario: Scenario) -> int | None:
        return self._try("", "", lambda: (self._peak(scenario), "")).peak_bytes

    @property
    def _can_drop_grad(self) -> bool:
        return self.scenario.grad and not (self.scenario.step and self.trace.has_backward)

    def without_grad(self) -> int | None:
        return self._peak_if_possible(self.scenario.without_grad()) if self._can_drop_grad else None

    def without_autocast(self) -> int | None:
        return self._peak_if_possible(replace(self.scenario, autocast=None)) if self.scenario.autocast else None

    def compare(self, budget: int | None) -> list[Comparison]:
        found = [self._compare_with(*variant) for variant in self._variants()]
        if budget is not None:
            label = f"largest batch in {format_bytes(budget)}"
            found.append(self._try("largest_batch", label, lambda: self._fitting(budget)))
        if self.scenario.module is not None and not self.scenario.step and not self.trace.stop:
            found.append(self._try("wrap", "lowtide.torch.wrap", self._wrapped_if_quick))
        return found

    def _variants(self) -> Iterator[tuple[str, str, Scenario]]:
        scenario = self.scenario
        if self._can_drop_grad:
            yield "no_grad", "inference, no_grad" if scenario.trains else "no_grad", scenario.without_grad()
        if scenario.autocast:
            yield "no_autocast", "without autocast", replace(scenario, autocast=None)
        elif not any(block.dtype in (torch.float16, torch.bfloat16) for block in self.trace.blocks):
            dtype = torch.get_autocast_dtype(scenario.device)
            yield "autocast", f"autocast to {str(dtype).removeprefix('torch.')}", replace(scenario, autocast=dtype)
        if scenario.batch:
            batch = scenario.batch // 2 if scenario.batch > 3 else scenario.batch * 2
            yield "batch", f"batch {batch}", scenario.with_batch(batch)

    def _compare_with(self, name: str, label: str, scenario: Scenario) -> Comparison:
        return self._try(name, label, lambda: (self._peak(scenario), ""))

    @staticmethod
    def _try(name: str, label: str, work_out: Callable[[], tuple[int | None, str]]) -> Comparison:
        try:
            return Comparison(name, label, *work_out())
        except Exception as error:  # the user's code may refuse a variant in any way
            return Comparison(name, label, None, textwrap.shorten(str(error), 160) or type(error).__name__)

    def _fitting(self, budget: int) -> tuple[int | None, str]:
        batch = self.largest_batch(budget)
        if not batch:
            return None, "not even one sample fits"
        return self._at_batch(batch), f"batch {batch}, without the estimates"

    def _at_batch(self, batch: int) -> int:
        return self._peak(self.scenario.with_batch(batch))

    def largest_batch(self, budget: int) -> int:
        """The largest batch that fits. The peak is convex and nearly linear in it, so secants need few dry runs."""
        given = self.scenario.batch
        if not given:
            raise UsageError("there is no batch to resize: pass the inputs to explain")
        if self.trace.stop:
            raise UsageError(f"the peak is not known, since {self.trace.stop.reason}")
        fits, too_large = 0, _LARGEST_BATCH
        previous, batch = None, given
        while too_large - fits > 1:
            peak = self._at_batch(batch)
            fits, too_large = (batch, too_large) if peak <= budget else (fits, batch)
            rise = (peak - self._at_batch(previous)) / (batch - previous) if previous else 0
            blind = 2 * batch if peak <= budget else batch // 2
            guess = batch + int((budget - peak) // rise) if rise > 0 else blind
            previous, batch = batch, min(max(guess, fits + 1), too_large - 1)
        return fits

    def _wrapped_if_quick(self) -> tuple[int | None, str]:
        operators = sum(moment.step == 1 and moment.phase == FORWARD for moment in self.trace.moments)
        if self.trace.extrapolated or operators > _LONGEST_CAPTURE:
            return None, "so long a module takes a while to plan: call wrapped_peak()"
        return self.wrapped()

    def wrapped(self) -> tuple[int, str]:
        """The peak under `wrap`, with a note: its smallest budget, plus the tensors that PyTorch still holds."""
        trace = self.trace
        if self.scenario.step or trace.stop:
            raise UsageError("wrap is compared for a module that ran to its end, not for a step function")
        budget = self.scenario.smallest_budget()
        state = int(trace.live(block for block in trace.blocks if block.kind not in ACTIVATIONS).max())
        results = int(trace.live(block for block in trace.blocks if block.result and block.kind in ACTIVATIONS).max())
        with_gradients = results * (2 if self.scenario.trains else 1)
        updates = (
            int(live) for live, moment in zip(trace.totals, trace.moments, strict=True) if moment.phase == UPDATE
        )
        peak = budget + max(state + with_gradients, max(updates, default=0))
        return peak, f"with its smallest {'CPU ' * (trace.device != 'cpu')}budget, {format_bytes(budget)}"

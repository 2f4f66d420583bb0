"""Predicts what a scenario's variants need, with one dry run for each."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from typing import NamedTuple

from lowtide.errors import BudgetError, UsageError

from .extrapolate import predict
from .scenario import Scenario
from .trace import ACTIVATIONS, FORWARD, Kind, Trace, total
from .wrapped import Unplanned

_LARGEST_BATCH = 1 << 31
# `wrap` is only compared unasked up to this many operators, since capturing and planning take about 10 ms for each.
_LONGEST_CAPTURE = 4000
_DEEPEST_PARTS = 2


class Outcome(NamedTuple):
    needed_bytes: int
    firm_bytes: int
    peak_bytes: int
    wrapped_bytes: int  # the budgets of all wrapped parts
    activation_bytes: int  # the activations outside those, when the most is needed

    @classmethod
    def of(cls, trace: Trace) -> Outcome:
        budgets = total(block for block in trace.blocks if block.kind is Kind.WRAPPED)
        activations = sum(int(trace.by_kind[trace.fullest, kind]) for kind in ACTIVATIONS)
        return cls(trace.needed_bytes, trace.firm_bytes, trace.peak_bytes, budgets, activations)

    def saving_from(self, trace: Trace) -> int:
        """A saving has to hold both with and without the workspace that is only guessed."""
        return min(trace.needed_bytes - self.needed_bytes, trace.firm_bytes - self.firm_bytes)


class Variants:
    def __init__(self, scenario: Scenario) -> None:
        try:
            self.trace = predict(scenario)
        except Unplanned as error:
            scenario = scenario.changed(unplanned=error.modules)
            self.trace = predict(scenario)
        self.scenario = scenario
        self._outcomes: dict[Hashable, Outcome | Exception] = {scenario.key: Outcome.of(self.trace)}

    def outcome(self, scenario: Scenario) -> Outcome:
        """Raises whatever the user's code does in that variant."""
        if scenario.key not in self._outcomes:
            try:
                trace = predict(scenario)
                if trace.stop and not self.trace.stop:
                    raise UsageError(trace.stop.reason)
                self._outcomes[scenario.key] = Outcome.of(trace)
            except Exception as error:  # without its traceback, which would keep the dry run's tensors
                self._outcomes[scenario.key] = error.with_traceback(None)
        if isinstance(outcome := self._outcomes[scenario.key], Exception):
            raise outcome
        return outcome

    def saving(self, scenario: Scenario | None) -> int | None:
        """How much less the variant needs. None if there is none, or if it cannot run."""
        try:
            return self.outcome(scenario).saving_from(self.trace) if scenario else None
        except Exception:
            return None

    @property
    def can_drop_grad(self) -> bool:
        return self.scenario.grad and not (self.scenario.step and self.trace.has_backward)

    @property
    def is_quick_to_plan(self) -> bool:
        operators = sum(moment.step == 1 and moment.phase == FORWARD for moment in self.trace.moments)
        return not self.trace.extrapolated and operators <= _LONGEST_CAPTURE

    def wrapped(self) -> Scenario:
        """The scenario with each outermost layer wrapped at its smallest budget, or if that fails, the layers in it."""
        inner = self.trace.wrappable
        if not (layers := frozenset(inner.get("", ()))):
            raise UsageError("it calls no module that has weights and is not wrapped yet")
        for depth in itertools.count():
            try:
                self.outcome(self.scenario.changed(wrapped=layers))
                break
            except Unplanned as error:
                layers = (layers - error.layers).union(*(inner.get(layer, ()) for layer in error.layers))
                if not layers or depth == _DEEPEST_PARTS:
                    raise
        return self.scenario.changed(wrapped=layers)

    def wrapped_if_quick(self) -> Scenario | None:
        try:
            return self.wrapped() if self.is_quick_to_plan else None
        except Exception:
            return None

    def wrapped_parts(self, scenario: Scenario) -> tuple[str, ...]:
        """The layers that are wrapped in the scenario, in order. Empty if that is the module as a whole."""
        layers = dict.fromkeys(layer for inner in self.trace.wrappable.values() for layer in inner)
        parts = tuple(layer for layer in layers if layer in scenario.changes.wrapped)
        return () if parts == (type(scenario.module).__name__,) else parts

    def largest_batch(self, budget: int) -> int:
        """From two samples on, the need is convex and nearly linear in the batch, so secants take few dry runs.

        A single sample may need more than two, since PyTorch picks other kernels for it.
        """
        if not self.scenario.batch:
            raise UsageError("there is no batch to resize: pass the inputs to explain")
        if self.trace.stop:
            raise UsageError(f"the peak is not known, since {self.trace.stop.reason}")
        fits, too_large = 1, _LARGEST_BATCH
        previous, batch = None, max(self.scenario.batch, 2)
        while too_large - fits > 1:
            needed, before = self._needed_at(batch), self._needed_at(previous) if previous else None
            does_fit = needed is not None and needed <= budget
            fits, too_large = (batch, too_large) if does_fit else (fits, batch)
            guess = 2 * batch if does_fit and too_large == _LARGEST_BATCH else (fits + too_large) // 2
            if previous and needed and before and (rise := (needed - before) / (batch - previous)) > 0:
                guess = batch + int((budget - needed) // rise)
            previous, batch = batch, min(max(guess, fits + 1), too_large - 1)
        return fits if fits > 1 or (self._needed_at(1) or budget + 1) <= budget else 0

    def _needed_at(self, batch: int) -> int | None:
        """None if a wrapped part does not fit its own budget at that size."""
        try:
            return self.outcome(self.scenario.with_batch(batch)).needed_bytes
        except BudgetError:
            return None

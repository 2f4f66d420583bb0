"""The figures that `explain` derives from the trace of a dry run."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from lowtide.errors import UsageError
from lowtide.sizes import parse_budget

from .allocator import estimate_cache
from .causes import Cause, find_causes
from .comparisons import Comparison, compare
from .scenario import Scenario
from .trace import Kind, Stop, Trace
from .variants import Variants

KEYS = [kind.name.lower() for kind in Kind]


def parse_size(size: int | str) -> int:
    if (nbytes := parse_budget(size)) <= 0:
        raise UsageError(f"a size is bytes, or text such as '8G' or '500MB'; not {size!r}")
    return nbytes


@dataclass(frozen=True)
class Peak:
    """Where a peak happens."""

    step: int
    phase: str
    layer: str
    operator: str

    @classmethod
    def at(cls, trace: Trace, time: int) -> Peak:
        moment = trace.moments[time]
        return cls(moment.step, moment.phase, moment.layer, moment.operator)


@dataclass(frozen=True)
class Layer:
    name: str
    output_bytes: int  # the size of the largest tensor that the layer's forward pass makes
    kinds: dict[str, int]  # the bytes of each kind that the layer holds at the peak, without its children's


def layers_at(trace: Trace, time: int) -> list[Layer]:
    held: dict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(KEYS, 0))
    for block in trace.alive_at(time):
        held[block.layer][KEYS[block.kind]] += block.nbytes
    outputs = {name: block.nbytes for name, block in trace.largest_outputs.items()}
    return [Layer(name, outputs.get(name, 0), held[name]) for name in {**outputs, **held}]


class Findings:
    """The figures of an explanation. Comparisons and causes need further dry runs, so they are computed lazily."""

    def __init__(self, scenario: Scenario, budget: int | None) -> None:
        self._variants = Variants(scenario)
        self._trace = trace = self._variants.trace
        self.device = scenario.device
        self.budget_bytes = budget
        self.needed_bytes = trace.needed_bytes
        self.needed_at = Peak.at(trace, trace.fullest)
        self.workspace_bytes = trace.needed_bytes - trace.peak_bytes
        self.peak_bytes = trace.peak_bytes
        self.start_bytes = int(trace.totals[0])
        self.end_bytes = int(trace.totals[-1])
        self.kinds = dict(zip(KEYS, trace.by_kind[trace.peak].tolist(), strict=True))
        self.peak = Peak.at(trace, trace.peak)
        self.stopped: Stop | None = trace.stop
        self.assumed = trace.assumed

    @property
    def fits(self) -> bool | None:
        """Whether `needed_bytes` is within the budget. None without one, or if the prediction stopped below it."""
        if self.budget_bytes is None or (self.stopped and self.needed_bytes <= self.budget_bytes):
            return None
        return self.needed_bytes <= self.budget_bytes

    @cached_property
    def cache_bytes(self) -> int:
        """An estimate of how much more the allocator holds."""
        return estimate_cache(self._trace)

    @cached_property
    def layers(self) -> list[Layer]:
        return layers_at(self._trace, self._trace.peak)

    @cached_property
    def causes(self) -> list[Cause]:
        """The reasons for the peak, by what their remedies save. The savings of two remedies do not add up."""
        return find_causes(self._variants)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return list(compare(self._variants, self.budget_bytes))

    def largest_batch(self, size: int | str) -> int:
        """The largest batch whose tensors and workspace fit in `size`, or 0 if none does."""
        return self._variants.largest_batch(parse_size(size))

    def wrapped_peak(self) -> int:
        """The peak with `lowtide.torch.wrap` at its smallest budget."""
        return self._variants.outcome(self._variants.wrapped()).peak_bytes

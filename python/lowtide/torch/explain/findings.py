"""The figures that `explain` derives from the trace of a dry run."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from lowtide.errors import UsageError
from lowtide.sizes import parse_budget

from .allocator import Overhead, estimate_overhead
from .causes import Cause, Evidence, find_causes
from .comparisons import Comparison, Variants
from .scenario import Scenario
from .trace import Kind, Stop

KEYS = [kind.name.lower() for kind in Kind]


def parse_size(size: int | str) -> int:
    if (nbytes := parse_budget(size)) <= 0:
        raise UsageError(f"a size is bytes, or text such as '8G' or '500MB'; not {size!r}")
    return nbytes


@dataclass(frozen=True)
class Peak:
    """Where the peak happens."""

    step: int
    phase: str
    layer: str
    operator: str


@dataclass(frozen=True)
class Layer:
    name: str
    output_bytes: int  # the size of the largest tensor that the layer's forward pass makes
    kinds: dict[str, int]  # the bytes of each kind that the layer holds at the peak, without its children's


class Findings:
    """The figures of an explanation. Comparisons and causes need further dry runs, so they are computed lazily."""

    def __init__(self, scenario: Scenario, budget: int | None) -> None:
        self._variants = Variants(scenario)
        self._trace = trace = self._variants.trace
        self.device = scenario.device
        self.budget_bytes = budget
        self.peak_bytes = trace.peak_bytes
        self.start_bytes = int(trace.totals[0])
        self.end_bytes = int(trace.totals[-1])
        self.kinds = dict(zip(KEYS, trace.by_kind[trace.peak].tolist(), strict=True))
        moment = trace.moments[trace.peak]
        self.peak = Peak(moment.step, moment.phase, moment.layer, moment.operator)
        self.stopped: Stop | None = trace.stop
        self.assumed = trace.assumed

    @cached_property
    def _overhead(self) -> Overhead:
        return estimate_overhead(self._trace)

    @property
    def workspace_bytes(self) -> int:
        """An estimate of how much kernels' scratch memory adds to the peak."""
        return self._overhead.workspace

    @property
    def cache_bytes(self) -> int:
        """An estimate of how much more the allocator holds."""
        return self._overhead.cache

    @cached_property
    def layers(self) -> list[Layer]:
        trace = self._trace
        held: dict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(KEYS, 0))
        for block in trace.at_peak:
            held[block.layer][KEYS[block.kind]] += block.nbytes
        outputs = {name: block.nbytes for name, block in trace.largest_outputs.items()}
        return [Layer(name, outputs.get(name, 0), held[name]) for name in {**outputs, **held}]

    @cached_property
    def causes(self) -> list[Cause]:
        """The reasons for the peak, the costliest first. One byte may count towards several."""
        return find_causes(Evidence(self._trace, self._variants.without_grad, self._variants.without_autocast))

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return self._variants.compare(self.budget_bytes)

    def largest_batch(self, size: int | str) -> int:
        """The largest batch whose live tensors fit in `size`, or 0 if one sample does not."""
        return self._variants.largest_batch(parse_size(size))

    def wrapped_peak(self) -> int:
        """The peak with `lowtide.torch.wrap` at its smallest budget."""
        return self._variants.wrapped()[0]

"""The result of `explain`."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from lowtide._report import Document, Report

from .document import describe
from .findings import Findings


class Explanation(Findings, Report):
    """PyTorch's memory for one module, as a report that prints, shows in a notebook and saves."""

    def to_dict(self) -> dict[str, Any]:
        trace = self._trace
        return {
            "device": self.device,
            "needed_bytes": self.needed_bytes,
            "needed_at": asdict(self.needed_at),
            "fits": self.fits,
            "peak_bytes": self.peak_bytes,
            "start_bytes": self.start_bytes,
            "end_bytes": self.end_bytes,
            "budget_bytes": self.budget_bytes,
            "peak": asdict(self.peak),
            "kinds": self.kinds,
            "workspace_bytes": self.workspace_bytes,
            "cache_bytes": self.cache_bytes,
            "stopped": self.stopped and asdict(self.stopped),
            "assumed": self.assumed,
            "extrapolated": trace.extrapolated,
            "causes": [asdict(cause) for cause in self.causes],
            "comparisons": [asdict(comparison) for comparison in self.comparisons],
            "layers": [asdict(layer) for layer in self.layers],
            "notes": trace.notes,
        }

    def _document(self) -> Document:
        return describe(self, self._variants.scenario, self._trace)

"""The plan of a run: its memory, its stages and its estimated time, known before it runs."""

import json
from ctypes import c_void_p
from types import SimpleNamespace
from typing import Any

from ._native import Format, lib
from ._report import Report, written


def _record(members: dict[str, Any]) -> SimpleNamespace:
    return SimpleNamespace(**members)


class Plan(Report):
    """The result of `Session.plan`. It prints as a table, and shows as a page in a notebook.

    Its attributes are the keys of `lowtide plan --json`, at every level: `plan.layers[0].output_bytes`.
    """

    planned_bytes: int
    min_bytes: int
    budget_bytes: int
    layerwise_bytes: int
    spill_bytes: int
    estimated_seconds: float
    data_dependent: bool
    threads: int
    instruction_set: str
    device: str
    gpu: str  # This and the next five exist only in a plan for a GPU.
    host_bytes: int
    host_budget_bytes: int
    moved_bytes: int
    link_bytes: int
    launches: int
    window_runs: int  # Only with sliding windows.
    chunk_frames: int  # This and the next two exist only in the plan of a live stream.
    delay_frames: int
    state_bytes: int
    peak_stage: int
    floor_layer: int
    memory: SimpleNamespace
    layers: list[SimpleNamespace]
    stages: list[SimpleNamespace]
    tradeoffs: list[SimpleNamespace]

    def __init__(self, report: c_void_p | int) -> None:
        # The C report borrows its names from the session, which a plan may outlive, so every format is rendered now.
        self._forms = {form.value: written(lib.lt_report_write, report, form) for form in Format}
        vars(self).update(vars(json.loads(self.to_json(), object_hook=_record)))

    def _render(self, form: Format) -> str:
        return self._forms[form.value]

    def to_json(self) -> str:
        return self._render(Format.JSON)

    def to_dict(self) -> dict[str, Any]:
        return json.loads(self.to_json())

"""`plan`: what a call of a wrapped module would hold, and what it would leave to PyTorch."""

import math
import os
from contextlib import closing
from dataclasses import asdict, dataclass, field
from typing import Any

from torch import nn

from lowtide._native import Format
from lowtide._report import Cell, Column, Document, Figure, Report, Table
from lowtide.errors import BudgetError, UsageError
from lowtide.plan import Plan
from lowtide.torch import internals
from lowtide.torch.capture.captured import Captured
from lowtide.torch.capture.locations import Location
from lowtide.torch.capture.model_source import MODEL_NAME
from lowtide.torch.capture.tracing import named_tensors
from lowtide.torch.runner import Options

from . import pool
from .invocation import Invocation
from .methods import driver_of
from .native_engine import NativeEngine
from .outside import tensors_in
from .rehearsal import Rehearsal, operands_for_planning


@dataclass
class Outside:
    """A line of code whose tensors are PyTorch's, and so outside the budget."""

    layer: str
    file: str
    line: int
    cause: str
    operators: list[str] = field(default_factory=list)  # empty where a graph only hands its results to Python
    bytes: int = 0  # all that the line allocates in the forward pass

    @property
    def place(self) -> str:
        return " ".join(filter(None, [self.layer, self.file and f"{os.path.basename(self.file)}:{self.line}"]))


class ModulePlan(Report):
    """The result of `lowtide.torch.plan`. It prints as a table, and shows as a page in a notebook."""

    def __init__(self, name: str, graphs: list[Plan], min_bytes: int, outside: list[Outside]) -> None:
        self.name, self.graphs, self.min_bytes, self.outside = name, graphs, min_bytes, outside
        self.planned_bytes = max((graph.planned_bytes for graph in graphs), default=0)
        self.outside_bytes = sum(line.bytes for line in outside)

    def to_dict(self) -> dict[str, Any]:
        figures = {name: getattr(self, name) for name in ("planned_bytes", "min_bytes", "outside_bytes")}
        return figures | {"outside": list(map(asdict, self.outside)), "graphs": [g.to_dict() for g in self.graphs]}

    def _document(self) -> Document:
        figures = [
            Figure("Planned", self.planned_bytes, "the most that any one graph holds"),
            Figure("Smallest budget", self.min_bytes),
            Figure("Graphs", str(len(self.graphs))),
            Figure(
                "In PyTorch",
                self.outside_bytes,
                "allocated between the graphs and in foreign calls, outside the budget",
            ),
        ]
        columns = [Column("Where"), Column("Operators"), Column("Allocates", "bytes"), Column("Why")]
        rows: list[list[Cell]] = [
            [each.place, ", ".join(each.operators) or "-", each.bytes, each.cause] for each in self.outside
        ]
        table = Table("What is left to PyTorch", columns, rows, rank=2) if rows else None
        return Document(f"Plan of {self.name}", figures=figures, layers=table)

    def _render(self, form: Format) -> str:
        summary = super()._render(form)
        if form == Format.HTML or not self.graphs:
            return summary
        largest = max(self.graphs, key=lambda graph: graph.planned_bytes)
        shown = self.graphs if form == Format.FULL_TEXT else [largest]
        return "\n".join([summary, *(self._text_of(graph, form == Format.FULL_TEXT) for graph in shown)])

    def _text_of(self, graph: Plan, full: bool) -> str:
        return graph.to_text(full).replace(MODEL_NAME, f"Graph {self.graphs.index(graph) + 1}", 1) + "\n"


class _Planning(Rehearsal):
    def __init__(self, module: nn.Module, options: Options) -> None:
        super().__init__(module, options)
        self.graphs: list[Plan] = []
        self.outside: dict[Location, Outside] = {}

    def plan(self, captured: Captured, invocation: Invocation, refusal: BudgetError | None = None) -> None:
        device = invocation.device
        try:
            with closing(pool.open_engine(captured, self._options.settings(device), device)) as engine:
                if not isinstance(engine, NativeEngine):
                    raise UsageError(f"plan describes no call that PyTorch's operators replay, as on {device}")
                self.graphs.append(engine.plan(operands_for_planning(captured, invocation)))
        except BudgetError as error:
            super().plan(captured, invocation, error)
        else:
            self.min_bytes = max(self.min_bytes, self.graphs[-1].min_bytes)
            self.note_fitting_graph()
        for call in dict.fromkeys(node.call for node in captured.calls):
            for step in call.steps:
                size = sum(math.prod(form.shape) * form.dtype.itemsize for form in step.results if form)
                self._note(step.op, size, step.location, f"{step.cause}, so the plan calls PyTorch")

    def _line(self, place: Location, cause: str) -> Outside:
        return self.outside.setdefault(place, Outside(place.module, place.file, place.line, cause))

    def _note(self, op: Any, size: int, place: Location, cause: str) -> None:
        if not any(returned.alias_info for returned in internals.schema_of(op).returns):
            line = self._line(place, cause)
            line.operators = list(dict.fromkeys([*line.operators, internals.name_of(op)]))
            line.bytes += size

    def note_operator(self, op: Any, result: Any, place: Location, cause: str) -> None:
        self._note(op, sum(tensor.numel() * tensor.element_size() for tensor in tensors_in(result)), place, cause)

    def note_border(self, size: int, place: Location, cause: str) -> None:
        self._line(place, cause).bytes += size


def plan(module: nn.Module, /, *args: object, **kwargs: object) -> ModulePlan:
    """Plans `module(*args, **kwargs)` for a wrapped module, in the present grad mode, and changes nothing.

    No graph is computed. Python code between the graphs does run, and gets zeros in place of their large results.
    """
    if not isinstance(module, nn.Module) or (driver := driver_of(module)) is None:
        raise UsageError("plan takes a module that lowtide.torch.wrap has returned")
    for name, tensor in named_tensors(driver.module).items():
        if nn.parameter.is_lazy(tensor):  # planning would give it one
            raise UsageError(f"'{name}' has no shape yet: call the module once, on a small input")
    planning = _Planning(driver.module, driver.options)
    driver.run(None, args, kwargs, planning)
    return ModulePlan(type(module).__name__, planning.graphs, planning.min_bytes, list(planning.outside.values()))

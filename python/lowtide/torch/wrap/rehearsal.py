"""Takes a call to its end without computing its graphs, to learn what all of them would need.

Each graph is only planned, and gives zeros wherever a large tensor leads to its result. The code between the graphs
does run, and what it changes in the module is put back.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import Node

from lowtide.errors import BudgetError
from lowtide.sizes import format_bytes
from lowtide.torch.capture.captured import Captured
from lowtide.torch.capture.generators import Generators
from lowtide.torch.capture.locations import Location
from lowtide.torch.capture.tracing import Snapshot, named_tensors
from lowtide.torch.engine import Operands, Ready, Settings
from lowtide.torch.runner import Options, floor_with_spill

from . import pool
from .autograd import Outcome, operands_of, run_pass
from .invocation import Invocation
from .nodes import evaluate, example_of, expected_bytes, is_dense_tensor

_CHEAP_BYTES = 2**16


def cheap_values(nodes: Sequence[Node], values: Mapping[Node, Any]) -> dict[Node, Any]:
    """Computes the nodes that only small tensors lead to, such as sizes and labels, which later code may check."""
    known = {n: values[n] for node in nodes for n in node.all_input_nodes if n in values}
    known = {node: value for node, value in known.items() if expected_bytes(node) <= _CHEAP_BYTES}
    for node in nodes:
        if expected_bytes(node) <= _CHEAP_BYTES and all(source in known for source in node.all_input_nodes):
            known[node] = evaluate(node, known)
    for node in nodes:
        if node not in known and _is_mask(node) and expected_bytes(node) == 1:
            with suppress(RuntimeError, IndexError):
                known[node] = _for_zeros(node, known).reshape(example_of(node).shape)
    return known


def _is_mask(node: Node) -> bool:
    return is_dense_tensor(example_of(node)) and example_of(node).dtype == torch.bool


def _for_zeros(node: Node, known: Mapping[Node, Any]) -> Any:
    """What a test such as `x.isfinite().all()` gives if its large tensors are zeros. One element stands for each."""
    if node in known:
        return known[node]
    if _is_mask(node) and node.op != "placeholder":
        return evaluate(node, {source: _for_zeros(source, known) for source in node.all_input_nodes})
    if not is_dense_tensor(example := example_of(node)):
        raise RuntimeError(f"nothing can stand for {node}")
    return torch.zeros([1] * example.dim(), dtype=example.dtype, device=example.device)


class _Zeros:
    """An engine that computes nothing."""

    def __init__(self, captured: Captured, device: torch.device) -> None:
        self._ports, self._device = captured.outputs, device

    def forward(self, call: Operands) -> tuple[list[Tensor], object]:
        return [torch.zeros(port.shape, dtype=port.dtype, device=self._device) for port in self._ports], None

    def backward(
        self, call: Operands, token: object, output_gradients: Sequence[Tensor | None], ready: Ready | None = None
    ) -> list[Tensor | None]:
        return [None] * len(call.wanted)


def operands_for_planning(captured: Captured, invocation: Invocation) -> Operands:
    _, tensors, wanted = operands_of(captured, invocation)
    return Operands.of(captured, tensors, wanted, seed=0)


def _floor(captured: Captured, invocation: Invocation, settings: Settings) -> int:
    """The smallest budget, which an engine names as it refuses one of a single byte."""
    try:
        with closing(pool.open_engine(captured, replace(settings, budget=1), invocation.device)) as engine:
            engine.forward(operands_for_planning(captured, invocation))
    except BudgetError as error:
        return error.min_bytes
    return 1


def _has_memory(tensor: Tensor) -> bool:
    return not nn.parameter.is_lazy(tensor) and tensor.layout == torch.strided and not tensor.is_nested


class Rehearsal:
    def __init__(self, module: nn.Module, options: Options) -> None:
        self._options = options
        self.shortfall: BudgetError | None = None  # of the first graph that did not fit
        self.min_bytes = 0  # the smallest budget for all that has been seen
        self._floors_with_spill: list[int | None] = []
        self._attributes = Snapshot(module)
        self._generators = Generators({t.device for t in named_tensors(module).values() if not (t.is_cpu or t.is_meta)})
        self._unchanged = {p.untyped_storage(): p for p in module.parameters() if _has_memory(p)}
        # A normalisation changes its statistics without declaring so, so the buffers are copied in advance.
        self._copies = [(buffer, buffer.detach().clone()) for buffer in filter(_has_memory, module.buffers())]

    def before_write(self, tensor: Tensor) -> None:
        if (parameter := self._unchanged.pop(tensor.untyped_storage(), None)) is not None:
            self._copies.append((parameter, parameter.detach().clone()))

    def undo(self) -> None:
        self._attributes.restore()
        self._generators.restore()
        for tensor, values in self._copies:
            if tensor.shape != values.shape:
                tensor.data = values
            elif not tensor.equal(values):  # an expanded buffer cannot be written to
                tensor.data.copy_(values)

    def run(self, captured: Captured, invocation: Invocation) -> Outcome:
        zeros: Any = _Zeros(captured, invocation.device)
        return run_pass(captured, invocation, lambda work: work(zeros))

    def plan(self, captured: Captured, invocation: Invocation, refusal: BudgetError | None = None) -> None:
        """Notes the graph's smallest budgets. `refusal` is what an engine has already said about it."""
        if refusal and not refusal.min_bytes:  # it is the host's budget that is too small, and the error says so
            raise refusal
        settings = self._options.settings(invocation.device)
        floor = refusal.min_bytes if refusal else _floor(captured, invocation, settings)
        self.shortfall, self.min_bytes = self.shortfall or refusal, max(self.min_bytes, floor)

        def spilling_to(folder: str) -> int:
            return _floor(captured, invocation, replace(settings, spill_dir=folder))

        self._floors_with_spill.append(floor if settings.spill_dir else floor_with_spill(spilling_to))

    def raise_shortfall(self) -> None:
        """If a graph did not fit, raises an error that names the budget with which all of them would."""
        if not (error := self.shortfall):
            return
        if error.min_bytes < self.min_bytes:
            budget, least = format_bytes(self._options.budget), format_bytes(self.min_bytes)
            error = BudgetError(
                f"a budget of {budget} is too small: the smallest that works for all graphs of this call is {least} "
                f"({self.min_bytes} bytes)",
                self.min_bytes,
            )
        floors = [floor for floor in self._floors_with_spill if floor is not None]
        error.advise(max(floors) if floors == self._floors_with_spill else None, "lowtide.torch.plan")
        raise error

    def note_fitting_graph(self) -> None:
        """For a graph whose smallest budget is only known not to exceed the present one."""
        self._floors_with_spill.append(self._options.budget)

    def note_operator(self, op: Any, result: Any, place: Location, cause: str) -> None:
        """Called for each operator that PyTorch runs."""

    def note_border(self, size: int, place: Location, cause: str) -> None:
        """Called where a graph hands tensors of that many bytes to PyTorch, before the call has ended."""

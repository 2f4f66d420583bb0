"""One call of a wrapped module, which may run several graphs, and PyTorch's operators between them."""

import functools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from torch import Tensor, nn
from torch.autograd.graph import Node

from lowtide.errors import BudgetError
from lowtide.sizes import format_bytes
from lowtide.torch import internals
from lowtide.torch.capture.locations import Location, refusal

from .autograd import Outcome, Redo
from .executor import Executor
from .invocation import Invocation
from .outside import Watch, is_heavy, tensors_in
from .recompiles import Recompiles
from .rehearsal import Rehearsal
from .segment import Capture, Segment

_SHARE = 10  # PyTorch may run a convolution or attention on tensors of up to a tenth of the budget
_WITHOUT_A_BUDGET = 64 * 2**20  # takes the place of that tenth where the budget is no number
# A segment that allocates less than this is left to PyTorch. One whose shapes keep changing needs a capture for each.
SMALL_BYTES, SMALL_CHANGING_BYTES = 2**20, 64 * 2**20


Border = tuple[Location, str]  # where lowtide hands over to PyTorch, and why


class _Calls(threading.local):
    innermost: "Call | None" = None


_calls = _Calls()


def running_call() -> "Call | None":
    return _calls.innermost


def current_call() -> "Call":
    assert _calls.innermost, "TorchDynamo only runs lowtide's graphs during a call"
    return _calls.innermost


class Call:
    def __init__(
        self, module: nn.Module, executor: Executor, recompiles: Recompiles, rehearsal: Rehearsal | None
    ) -> None:
        self.module, self.recompiles = module, recompiles
        self.watch = Watch(self._before_write, self._after_operator)
        self.nodes: list[Node] = []  # autograd's nodes for the passes so far
        self.rehearsal = rehearsal
        self.graph_break: str | None = None  # why the latest of Dynamo's graphs has ended
        self._executor, budget = executor, executor.options.budget
        self._allowance = budget // _SHARE if budget > 0 else _WITHOUT_A_BUDGET
        self._saved: defaultdict[object, list[tuple[Node, int]]] = defaultdict(list)  # the inputs, by their storage
        self._used: set[Capture] = set()
        self._waiting: set[Capture] = set()  # for a backward pass

    @contextmanager
    def running(self) -> Iterator[None]:
        outer, _calls.innermost = _calls.innermost, self
        try:
            with self.watch.paused(), self.watch.active():  # an enclosing call has a budget of its own
                yield
        except Exception:
            if not (self.rehearsal and self.rehearsal.shortfall):  # otherwise the rehearsal's zeros may be the cause
                raise
        finally:
            _calls.innermost = outer
            del self.watch  # it refers back to this call, and that cycle would keep the tensors alive
            self._executor.finish_call(self._used, self._waiting)
            if self.rehearsal:
                self.rehearsal.undo()
        if self.rehearsal:
            self.rehearsal.raise_shortfall()

    def again(self) -> Callable[[], AbstractContextManager["Call"]]:
        """Starts further calls of the module. It does not keep this one, or its tensors, alive."""
        return functools.partial(_further_call, self.module, self._executor, self.recompiles)

    # ---- What lowtide runs ----

    def is_small(self, segment: Segment, values: Mapping[Any, Any]) -> bool:
        if segment.exchanges:  # PyTorch would exchange other gradients than a process with a larger batch does
            return False
        limit = SMALL_CHANGING_BYTES if segment.changes_shape else SMALL_BYTES
        return (
            segment.estimated_bytes(values) < min(limit, self._allowance)
            and segment.largest_input(values) <= self._allowance
        )

    def find(self, segment: Segment, operands: Sequence[Any]) -> tuple[Capture, Invocation]:
        invocation, key = segment.bind(operands)

        def make() -> Capture:
            if any(isinstance(operand, float) for operand in operands):  # only one that has changed is an operand
                self.recompiles.note_capture_for_a_number(segment.place_of_number(operands))
            return segment.capture(type(self.module).__name__, operands)

        capture = self._executor.find(key, make)
        self._used.add(capture)
        return capture, invocation

    def run(
        self, capture: Capture, invocation: Invocation, border: Border | None, is_whole: bool, redo: Redo | None
    ) -> Any:
        """Runs the forward pass, and returns what the captured code does."""
        outcome = self._pass(capture, invocation, is_whole, redo)
        if self.rehearsal and border:
            self.rehearsal.note_border(sum(tensor.nbytes for tensor in outcome.outputs), *border)
        if outcome.node:
            self.nodes.append(outcome.node)
            self._waiting.add(capture)
            for index, tensor in enumerate(invocation.inputs):
                self._saved[tensor.untyped_storage()].append((outcome.node, index))
        return capture.captured.rebuild(outcome.outputs, invocation.inputs)

    def _pass(self, capture: Capture, invocation: Invocation, is_whole: bool, redo: Redo | None) -> Outcome:
        captured = capture.captured
        if self.rehearsal:
            self.rehearsal.plan(captured, invocation)
            return self.rehearsal.run(captured, invocation)
        try:
            return self._executor.run(captured, invocation, capture, redo)
        except BudgetError as error:
            # A later graph may need more, and the error has to name a budget that works for all.
            self.rehearsal = Rehearsal(self.module, self._executor.options)
            self.rehearsal.plan(captured, invocation, error)
            if len(self._used) > 1:
                self.rehearsal.note_fitting_graph()
            if is_whole:
                raise
        return self.rehearsal.run(captured, invocation)

    # ---- What PyTorch runs ----

    def _before_write(self, tensor: Tensor) -> None:
        """A pass needs all its inputs again, even those that PyTorch would not have saved and lets the code change."""
        for node, index in self._saved.pop(tensor.untyped_storage(), ()):
            internals.save_a_copy(node, index)
        if self.rehearsal:
            self.rehearsal.before_write(tensor)

    def _whereabouts(self) -> Border:
        """Where the present operator is, and why PyTorch runs it."""
        cause = self.watch.cause() or self.recompiles.failure or self.graph_break or "TorchDynamo leaves it to Python"
        return self.watch.location(self.module), cause

    def _after_operator(self, op: Any, args: Any, result: Any) -> None:
        if self.rehearsal:
            self.rehearsal.note_operator(op, result, *self._whereabouts())
        elif is_heavy(op) and self._executor.options.budget:
            size = max(tensor.numel() * tensor.element_size() for tensor in tensors_in([args[0], result]))
            if size > self._allowance:
                place, cause = self._whereabouts()
                problem = f"{internals.name_of(op)} runs outside the budget, on a tensor of {format_bytes(size)}"
                raise refusal(self.module, [(f"{problem}, because {cause}", place)])


@contextmanager
def _further_call(module: nn.Module, executor: Executor, recompiles: Recompiles) -> Iterator[Call]:
    call = Call(module, executor, recompiles, None)
    with executor.lock(), call.running():
        yield call

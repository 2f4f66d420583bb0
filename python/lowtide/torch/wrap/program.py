"""Runs one of TorchDynamo's graphs: its segments in lowtide, and the foreign nodes between them in PyTorch."""

import itertools
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from lowtide.torch import internals
from lowtide.torch.capture.locations import Refusal

from .call import Border, Call, current_call
from .functions import inline_functions
from .intermediates import guard
from .nodes import CAUSE, evaluate, location_of, needs_gradient, prepare, role_of, why_not_traceable
from .partition import Step, partition
from .redo import Redoer
from .rehearsal import cheap_values
from .segment import Segment

Values = dict[Node, Any]


class _Block:
    """Runs a list of nodes, and frees each value after its last use, as Python would."""

    def __init__(self, steps: Sequence[Step], end: Border | None, is_whole: bool = False) -> None:
        """`end` is what follows the last step, unless that is the end of a function."""
        is_whole = is_whole and sum(isinstance(step, list) for step in steps) == 1 and isinstance(steps[-1], list)
        self._steps = [
            _Part(step, _border(step, steps[index + 1 :]) or end, is_whole) if isinstance(step, list) else step
            for index, step in enumerate(steps)
        ]
        places = {node: i for i, step in enumerate(steps) for node in (step if isinstance(step, list) else [step])}
        self._ending: list[list[Node]] = [[] for _ in steps]
        for node, place in places.items():
            if all(user in places for user in node.users):
                last = max(places[user] for user in (node, *node.users))
                if last != place or isinstance(steps[last], Node):
                    self._ending[last].append(node)

    def run(self, values: Values, call: Call) -> None:
        for step, ending in zip(self._steps, self._ending, strict=True):
            if isinstance(step, Node):
                with call.watch.running(step):
                    values[step] = evaluate(step, values)
            else:
                step.run(values, call)
            for node in ending:
                values.pop(node, None)


def _border(segment: list[Node], later: Sequence[Step]) -> Border | None:
    if not later:
        return None
    if isinstance(later[0], list):
        return location_of(segment[-1]), "a hook or the code may ask for this tensor's gradient"
    cause = next((step for step in later if isinstance(step, Node) and CAUSE in step.meta), later[0])
    return location_of(cause), cause.meta.get(CAUSE, "")


class _Part:
    """A segment, which divides itself further once a capture has shown which of its nodes lowtide lacks."""

    def __init__(self, nodes: list[Node], border: Border | None, is_whole: bool) -> None:
        self._segment, self._border, self._is_whole = Segment(nodes, keeps_strides=not is_whole), border, is_whole
        self._in_pytorch: _Block | None = None
        self._divided: _Block | None = None
        self._redoer = Redoer(lambda steps: _Block(steps, None).run)

    def run(self, values: Values, call: Call) -> None:
        if not self._divided and self._run_in_lowtide(values, call):
            return
        if not (self._divided or self._in_pytorch):
            self._in_pytorch = _Block(self._segment.nodes, None)
        cast(_Block, self._divided or self._in_pytorch).run(values, call)

    def _run_in_lowtide(self, values: Values, call: Call) -> bool:
        segment = self._segment
        if internals.is_under_func_transform() or (not self._is_whole and call.is_small(segment, values)):
            return False
        passes = len(call.nodes)
        with call.watch.paused():
            operands = segment.read(values)
            try:
                capture, invocation = call.find(segment, operands)
            except Refusal as refusal:
                self._divide(refusal)
                return False
            if not capture.captured.outputs:  # there are only views, which cost nothing, or only changes of state
                return False
            redo = self._redoer.for_pass(capture, call)
            computed = call.run(capture, invocation, self._border, self._is_whole, redo)
            known = cheap_values(segment.nodes, values) if call.rehearsal else {}
            for node, result in zip(segment.results, capture.results, strict=True):
                values[node] = known[node] if node in known else result.take(computed, operands)
        made = {id(values[node]): values[node] for node in segment.intermediates}
        for of_pass, key in itertools.product(call.nodes[passes:], made.keys() - map(id, operands)):
            guard(made[key], of_pass)
        return True

    def _divide(self, refusal: Refusal) -> None:
        nodes, causes = self._segment.nodes, {location.node: cause for cause, location in reversed(refusal.problems)}
        if not (foreign := {node: causes[node.name].partition(";")[0] for node in nodes if node.name in causes}):
            message = f"{refusal}\nNo single operator is the cause, so PyTorch runs that graph, outside the budget"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
            foreign = dict.fromkeys(nodes, refusal.problems[0][0].partition(";")[0])
        self._divided = _Block(partition(nodes, foreign), self._border)


def _hooked(nodes: Sequence[Node], outputs: Collection[Node]) -> set[Node]:
    """The activations that leave the graph and are used inside it too. A hook may ask for their gradients."""
    activations: set[Node] = set()
    for node in nodes:
        is_input = node.op == "placeholder" and not role_of(node)
        if is_input or not activations.isdisjoint(node.all_input_nodes):
            activations.add(node)
    return {node for node in outputs if node in activations and needs_gradient(node) and len(node.users) > 1}


@contextmanager
def _restoring_modes(values: Values) -> Iterator[None]:
    """A graph has lost its `with` statements, so an exception would leave their modes on."""
    differentiates = torch.is_grad_enabled()
    try:
        yield
    except BaseException:
        for value in reversed(values.values()):
            if isinstance(value, torch.autocast | torch.inference_mode):
                value.__exit__(None, None, None)
        torch.set_grad_enabled(differentiates)
        raise


class Program:
    """What the backend returns. Modules that run the same code share it, so it holds no captures and no engines."""

    def __init__(
        self, module: GraphModule, graph_break: Border | None, is_whole: bool, asks_for_gradients: bool
    ) -> None:
        """`is_whole` tells that the graph is all that a call computes.

        With `asks_for_gradients`, a hook or the code itself may want the gradient of a tensor from the graph's middle.
        """
        prepare(module)
        inline_functions(module)
        self._module, self._is_whole, self._asks_for_gradients = module, is_whole, asks_for_gradients
        self._graph_break = graph_break
        self._inputs, self._output = module.graph.find_nodes(op="placeholder"), module.graph.output_node()
        self._block: _Block | None = None

    def _partition(self) -> _Block:
        """Waits for the first run, since it needs the grad mode of one."""
        every = list(self._module.graph.nodes)
        nodes = [node for node in every if node.op not in ("placeholder", "output")]
        ends = (
            _hooked(every, self._output.all_input_nodes) if self._asks_for_gradients and torch.is_grad_enabled() else ()
        )
        foreign = {node: cause for node in nodes if (cause := why_not_traceable(node))}
        return _Block(partition(nodes, foreign, ends), self._graph_break, self._is_whole)

    def __call__(self, *inputs: Any) -> Any:
        self._block = self._block or self._partition()
        values, call = dict(zip(self._inputs, inputs, strict=True)), current_call()
        with _restoring_modes(values):
            self._block.run(values, call)
        call.graph_break = self._graph_break[1] if self._graph_break else call.graph_break
        return tuple(map_arg(self._output.args[0], values.__getitem__))

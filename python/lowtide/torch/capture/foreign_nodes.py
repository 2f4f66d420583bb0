"""Turns the operators that lowtide lacks into foreign calls, with neighbours joined, and gives them their gradients.

While the trace is walked, each result of such an operator is a stand-in node. Only the finished graph shows which
results are used, and by whom, so the stand-ins are replaced last. docs/foreign-calls.md describes the ONNX nodes.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from lowtide.torch import internals

from .calls import Call, leaves
from .foreign_calls import CallNode, ForeignCall, Form, Step, is_exchange
from .locations import Location
from .onnx_file import Node
from .operators.builder import BACKWARD, INCOMING_GRADIENT, STOP_GRADIENT, WITH_BACKWARD, Builder, Value

MayCall = Callable[[Any], bool]  # whether an operator that lowtide lacks may become a foreign call

_STAND_IN = "Foreign"
_MOST_TENSORS = (
    16  # the library's limit on a node's operands, which in the backward pass include the results' gradients
)
_COLLECTIVES = ("c10d", "_c10d_functional", "_c10d_functional_autograd", "c10d_functional")


def _has_hidden_effect(call: Call) -> bool:
    """Whether the operator does more than its schema says, or needs more than its operands' values."""
    bound = call.bound()
    given = dict(zip((argument.name for argument in call.schema.arguments), bound.args, strict=False)) | bound.kwargs
    has_sparse_gradient = given.get("sparse") or given.get("sparse_grad")
    has_state = given.get("running_mean") is not None or call.operands(torch.Generator)
    return bool(has_sparse_gradient or has_state or call.op.namespace in _COLLECTIVES)


def _reads_beyond_values(call: Call) -> bool:
    """A view that lowtide lacks may depend on how its operand lies in memory. Complex indexing does not."""
    if not any(returned.alias_info for returned in call.schema.returns):
        return False
    is_raw = call.name in ("as_strided", "_reshape_alias") or (call.name == "view" and call.operands(torch.dtype))
    return bool(is_raw) or not any(x.dtype.is_complex for x in (*call.operands(Value), *leaves(call.result)))


def can_call(call: Call) -> bool:
    """Whether a plan may call the operator at any time, on copies of its operands."""
    results = [result for result in leaves(call.result) if result is not None]
    if not results or not all(isinstance(result, Tensor) for result in results) or call.schema.is_mutable:
        return False
    if not all(result.numel() for result in results):  # the library drops empty tensors, with their backward passes
        return False
    fits = len(set(call.operands(Value))) + len(results) <= _MOST_TENSORS
    return fits and not _has_hidden_effect(call) and not _reads_beyond_values(call)


def _form(name: str, fake: Tensor) -> Form:
    like = torch.empty_strided(fake.shape, fake.stride(), device="meta")
    return Form(str(name), fake.dtype, tuple(fake.shape), fake.device, torch.empty_like(like).stride())


def _have_gradients(g: Builder, call: Call, autocast: tuple[str, torch.dtype] | None) -> list[bool]:
    """Whether autograd records each result, as a trial on fake tensors shows."""
    results = leaves(call.result)
    if not any(g.depends.get(x) for x in call.operands(Value)):
        return [False] * len(results)

    def fake(x: Value) -> Tensor:
        return torch.empty(x.shape, dtype=x.dtype, device=x.example.device, requires_grad=bool(g.depends.get(x)))

    mode = next(result.fake_mode for result in results if result is not None)
    casting = torch.autocast(*autocast) if autocast else internals.without_autocast()
    try:
        with mode, torch.inference_mode(False), torch.enable_grad(), casting, internals.without_error_logs():
            return [y is not None and y.requires_grad for y in leaves(call.mapped(Value, fake).run())]
    except Exception as error:
        if not internals.is_data_dependent(error):  # istft, for one, checks the values of its window
            raise
    return [y is not None and (y.is_floating_point() or y.is_complex()) for y in results]


class ForeignCalls:
    def __init__(self, g: Builder) -> None:
        self.g = g
        self.nodes: list[CallNode] = []  # in the order of their numbers
        self._steps: dict[str, Step] = {}  # by the names of their results, in the order of the program
        self._last_exchange: Form | None = None

    def gives(self, value: str) -> bool:
        return value in self._steps

    def add(self, call: Call, autocast: tuple[str, torch.dtype] | None, location: Location, cause: str) -> Any:
        """Adds the stand-ins for an operator, and returns their names as a translation would."""
        g, results = self.g, list[Form | None]()
        for result, has_gradient in zip(leaves(call.result), _have_gradients(g, call, autocast), strict=True):
            marks = {} if has_gradient else {STOP_GRADIENT: 1}
            results.append(None if result is None else _form(g.op(_STAND_IN, *call.operands(Value), **marks), result))
        formed = call.mapped(Value, lambda x: _form(x, x.example))
        operands = tuple(dict.fromkeys(formed.operands(Form)))
        step = Step(call.op, (formed.args, formed.kwargs), operands, tuple(results), autocast, location, cause)
        self._steps |= {form.name: step for form in results if form}
        names = [form and form.name for form in results]
        return names if isinstance(call.result, tuple | list) else names[0]

    # ---- Joining neighbours ----

    def _readers(self, nodes: Sequence[Node]) -> dict[str, set[Step | None]]:
        """The steps that read each value. None stands for any node of lowtide's own."""
        readers = defaultdict(set)
        for node in nodes:
            for name in node.inputs:
                readers[name].add(self._steps[node.outputs[0]] if node.op == _STAND_IN else None)
        return readers

    def _call_of(self, steps: Sequence[Step], readers: dict[str, set[Step | None]]) -> ForeignCall:
        made = [form for step in steps for form in step.results if form]
        names = {form.name for form in made}
        operands = tuple(dict.fromkeys(form for step in steps for form in step.operands if form.name not in names))
        results = tuple(form for form in made if not readers[form.name].issubset(steps))
        sources = {form: self.g.sources_of(form.name) for form in operands if self.g.depends.get(form.name)}
        differentiated = tuple(form for form in results if self.g.depends.get(form.name))
        return ForeignCall(tuple(steps), operands, results, sources, differentiated)

    def _joined(self, nodes: Sequence[Node]) -> dict[Step, ForeignCall]:
        """The calls, by their last steps. A step joins the call that alone reads its results."""
        readers, calls, last_of = self._readers(nodes), dict[Step, ForeignCall](), dict[Step | None, Step]()
        steps = dict.fromkeys(self._steps[node.outputs[0]] for node in nodes if node.op == _STAND_IN)
        for step in reversed(steps):
            last, *others = {last_of.get(reader) for form in step.results if form for reader in readers[form.name]}
            if last and not others and not is_exchange(step.op) and not is_exchange(last.op):
                call = self._call_of([step, *calls[last].steps], readers)
                if len(call.operands) + len(call.results) <= _MOST_TENSORS:
                    calls[last], last_of[step] = call, last
                    continue
            calls[step], last_of[step] = self._call_of([step], readers), step
        return calls

    def finish(self, outputs: Collection[str]) -> None:
        """Replaces the stand-ins that these outputs need, and drops the others."""
        if not self._steps:
            return
        calls = self._joined(self.g.needed_for(outputs)[0])
        for node in self.g.restart():
            if node.op != _STAND_IN:
                self.g.keep(node)
            elif call := calls.pop(self._steps[node.outputs[0]], None):
                self.g.scope = call.steps[-1].location.module
                self._write(self._in_turn(call) if call.is_exchange else call)

    def _in_turn(self, exchange: ForeignCall) -> ForeignCall:
        """All processes must exchange in one order, whatever their plans.

        So each exchange takes the previous one's result as a further operand, and gives it a gradient of zeros.
        """
        previous, self._last_exchange = self._last_exchange, exchange.results[0]
        if previous is None:
            return exchange
        sources = {previous: frozenset[str]()} if self.g.depends.get(previous.name) else {}
        return replace(exchange, operands=(*exchange.operands, previous), sources=exchange.sources | sources)

    # ---- The nodes of a call ----

    def _write(self, call: ForeignCall) -> None:
        g = self.g
        operands = [self._widened(form, form.name) for form in call.operands]
        results = self._results(call, False, call.results, operands)
        if call.differentiated:
            incoming = {form: g.op(INCOMING_GRADIENT, results[form]) for form in call.differentiated}
            seeds = [self._widened(form, name) for form, name in incoming.items()]
            gradients = self._results(call, True, list(call.sources), operands + seeds)
            backward = g.op(BACKWARD, *(name for form in call.sources for name in (form.name, gradients[form])))
            results |= {form: g.op(WITH_BACKWARD, results[form], backward, incoming[form]) for form in incoming}
        for form, name in results.items():
            g.define(form.name, name if form in call.differentiated else g.stop_gradient(name))

    def _widened(self, form: Form, name: str) -> str:
        return self.g.op("Cast", name, to=form.plan_dtype) if form.dtype.itemsize < form.plan_dtype.itemsize else name

    def _results(
        self, call: ForeignCall, is_backward: bool, forms: Sequence[Form], operands: list[str]
    ) -> dict[Form, str]:
        """Adds a Call node for each type among the forms, and takes its result apart."""
        g, found = self.g, {}
        for dtype in dict.fromkeys(form.plan_dtype for form in forms):
            gives = tuple(form for form in forms if form.plan_dtype == dtype)
            sizes = [math.prod(form.plan_shape) for form in gives]
            shape = gives[0].plan_shape if len(gives) == 1 else [sum(sizes)]
            joined = g.op("lowtide.Call", *(operands or [g.ints(0)]), number=len(self.nodes), dtype=dtype, shape=shape)
            self.nodes.append(CallNode(call, is_backward, gives))
            for index, form in enumerate(gives):
                start = sum(sizes[:index])
                part = joined if len(gives) == 1 else g.slice(joined, 0, start, start + sizes[index])
                part = g.reshape(part, form.plan_shape)
                found[form] = g.op("Cast", part, to=form.dtype) if form.dtype.itemsize < dtype.itemsize else part
        return found

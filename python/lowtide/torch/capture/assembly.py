"""Builds the graph of a capture from a trace: its inputs, initializers, outputs and updates of state."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from lowtide.torch import internals
from lowtide.torch.capture.operators.builder import Builder, Value

from .aliasing import Variable
from .calls import Call
from .captured import Captured
from .foreign_nodes import MayCall
from .locations import Location, location_of_node, refusal, without_root
from .onnx_file import ELEMENT_TYPES, Graph, Port
from .sparse import sparse_gradients
from .tracing import Trace, may_train, named_tensors
from .translation import Translator
from .verification import mistranslations


def _increment(writes: list[tuple[Call, Location]]) -> int | None:
    """The sum of the steps if every write adds a Python integer, and otherwise None."""
    steps = [call.args[1] for call, _ in writes if call.name == "add" and call.kwargs.get("alpha", 1) == 1]
    return sum(steps) if len(steps) == len(writes) and all(type(step) is int for step in steps) else None


class Assembly:
    """Connects an exported program's placeholders and results to the module's tensors."""

    def __init__(self, module: nn.Module, trace: Trace, frozen: Collection[str], may_call: MayCall | None) -> None:
        self.module, self.trace, self.frozen = module, trace, frozen
        self.state = named_tensors(module)
        self.first_names = {id(tensor): name for name, tensor in reversed(self.state.items())}
        self.g = Builder(self.state)
        self.translator = Translator(self.g, trace.sizes, may_call)
        self.graph = Graph(type(module).__name__)
        self.held: dict[str, Variable] = {}
        self.unchangeable: dict[Variable, str] = {}  # the tensors that may not be written, each with its refusal

    def finish(self, input_names: list[str], sparse: bool) -> Captured:
        g, trace = self.g, self.trace
        values = self._translate(input_names)
        results = values[: len(values) - len(trace.replaced)]
        increments, updates = self._changes()
        updates |= zip(trace.replaced, values[len(results) :], strict=True)
        g.scope = ""
        outputs = [*zip(self._output_names(), results, strict=True)]
        sparse_ones, masks = sparse_gradients(g, results, self._shapes(), self._discrete()) if sparse else ({}, [])
        outputs += [("entries_read", mask) for mask in masks]
        outputs += [(f"{name}.new", self._stored(name, value)) for name, value in updates.items()]
        self._complete_graph(outputs)
        weights = {port.name: port for port in self.graph.initializers if self._is_weight(port)}
        random = any(node.op == "Dropout" or node.op.startswith("Random") for node in self.graph.nodes)
        captured = Captured(
            self.graph,
            weights=weights,
            input_buffers={port.name: port for port in self.graph.initializers if port.name not in weights},
            updated_statistics=g.updated_statistics,
            updated=list(updates),
            replaced=set(trace.replaced),
            increments=increments,
            depends=[g.sources_of(value) for _, value in outputs],
            sparse=sparse_ones,
            wrong_gradients=self._wrong_gradients([value for _, value in outputs]),
            random=random,
            draws=g.draws,
            training=random or bool(g.updated_statistics),
            assigned=trace.assigned,
            calls=self.translator.foreign.nodes,
            results=trace.results,
            sources=trace.sources,
        )
        if problems := mistranslations(captured.engine_graph, self.translator.expectations):
            raise refusal(self.module, problems)
        return captured

    def _translate(self, input_names: list[str]) -> list[Value]:
        program, names = self.trace.program, iter(input_names)
        placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
        operands = [
            self._input(next(names), node) if spec.target is None else self._kept(spec.target, node)
            for spec, node in zip(program.graph_signature.input_specs, placeholders, strict=True)
        ]
        if sizes := self.trace.sizes:
            self.g.symbolic_number = sizes.arithmetic(self.g, [port.name for port in self.graph.inputs]).number
        self.translator.writes = {variable: [] for variable in [*self.held.values(), *self.unchangeable]}
        results = self.translator.run(program.graph_module, operands)
        self._refuse_problems()
        values = [variable.read() for variable in results]
        if any(value.dtype.is_complex for value in values):
            raise refusal(self.module, [("a result is complex; return its abs or its view_as_real", Location())])
        return values

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the inputs, parameters and buffers, by name."""
        held = {name: variable.value.shape for name, variable in self.held.items()}
        return {port.name: port.shape for port in self.graph.inputs} | held

    def _discrete(self) -> set[str]:
        return {e.port.name for e in self.translator.expectations if not e.port.dtype.is_floating_point}

    def _stored(self, name: str, value: Value) -> Value:
        """The new value as it is stored. A buffer takes over its autograd history, and a parameter stays a leaf."""
        return Value(self.g.detach(value), value.example) if isinstance(self.state[name], nn.Parameter) else value

    def _wrong_gradients(self, outputs: list[Value]) -> list[tuple[frozenset[str], str, Location]]:
        everything = frozenset(self._shapes())
        wrong = [(everything, text, location) for text, location in self.trace.gradient_problems]
        differentiated = self.g.differentiated_for(outputs, self._discrete())
        return wrong + list(self.translator.tape.wrong_gradients(differentiated))

    def _complete_graph(self, outputs: list[tuple[str, Value]]) -> None:
        self.graph.outputs = [Port(self.g.output(name, value), value.dtype, value.shape) for name, value in outputs]
        names = [port.name for port in self.graph.outputs]
        self.translator.foreign.finish(names)
        self.graph.nodes, read = self.g.needed_for(names)
        self.graph.initializers = [
            Port(name, t.dtype, tuple(t.shape)) for name, t in self.state.items() if name in read
        ]

    def _is_weight(self, port: Port) -> bool:
        """A float64 buffer is fed as an input, which keeps its digits."""
        if port.dtype == torch.float64:
            return isinstance(self.state[port.name], nn.Parameter) or port.name in self.g.updated_statistics
        return port.dtype.is_floating_point

    def _input(self, name: str, node: Any) -> Variable:
        value = Value(self.g.unique(name), node.meta["val"])
        self.g.add_source(value)
        self.graph.inputs.append(Port(str(value), value.dtype, value.shape))
        variable = Variable(value)
        self.unchangeable[variable] = (
            f"the input '{name}' is changed in place; use the operator that returns a new tensor, "
            "or inplace=False, or clone the input first"
        )
        return variable

    def _kept(self, target: str, node: Any) -> Variable | None:
        """The variable for a parameter, a buffer, or another tensor that the module keeps. None if nothing reads it."""
        if not node.users:
            return None
        tensor = self.state.get(without_root(target))
        if tensor is None:
            tensor = self.trace.program.constants[target]
        name = self.first_names.get(id(tensor))
        if tensor.dtype not in ELEMENT_TYPES or tensor.layout != torch.strided:
            raise refusal(self.module, [(f"'{name or target}' is complex, sparse or quantised", self._first_use(node))])
        if name is None:
            return self._constant(tensor, node)
        if name not in self.held:
            self.held[name] = self._state(name, tensor, node)
        return self.held[name]

    def _state(self, name: str, tensor: Tensor, node: Any) -> Variable:
        value = Value(name, node.meta["val"], origin=name)
        self.g.scope = name.rpartition(".")[0]
        if may_train(tensor) and name not in self.frozen:
            self.g.add_source(value)
        elif tensor.is_floating_point():  # without this mark, a file would show it as a trainable weight
            value = Value(self.g.stop_gradient(value), value.example, origin=name)
        return Variable(value)

    def _constant(self, tensor: Tensor, node: Any) -> Variable:
        if isinstance(tensor, internals.FakeTensor) or tensor.is_meta:
            problem = "a tensor has no values, and is no parameter, buffer or argument; register it as a buffer"
            raise refusal(self.module, [(problem, self._first_use(node))])
        variable = Variable(Value(self.g.tensor(tensor), node.meta["val"]))
        self.unchangeable[variable] = "a tensor that is no buffer is changed in place; register it as a buffer"
        return variable

    @staticmethod
    def _first_use(node: Any) -> Location:
        return location_of_node(next(iter(node.users)))

    def _refuse_problems(self) -> None:
        problems, writes = self.trace.problems + self.translator.problems, self.translator.writes
        problems += [(text, place) for variable, text in self.unchangeable.items() for _, place in writes[variable]]
        for name in sorted(self.g.updated_statistics):
            if writes[self.held[name]] or name in self.trace.replaced:
                problem = f"'{name}' is changed both by its normalisation and by other code; let one of them do it"
                places = [place for _, place in writes[self.held[name]]] or [Location(name.rpartition(".")[0])]
                problems += [(problem, place) for place in places]
        if problems:
            raise refusal(self.module, problems)

    def _changes(self) -> tuple[dict[str, int], dict[str, Value]]:
        """The counters' steps, and the new values of whatever else is changed in place."""
        increments, updates = {}, {}
        for name, variable in self.held.items():
            if writes := self.translator.writes[variable]:
                step = _increment(writes) if variable.value.shape == () else None
                if step is None or variable.value.dtype.is_floating_point:
                    updates[name] = self.translator.current(variable).read()
                else:
                    increments[name] = step
        return increments, updates

    def _output_names(self) -> list[str]:
        names: dict[int, str] = {}
        for source, path in zip(self.trace.sources, self.trace.results.paths(), strict=True):
            keys = path if path and isinstance(path[0], str) else ("output", *path)
            if source >= 0:
                names.setdefault(source, "_".join(map(str, keys)))
        return list(names.values())

"""Walks an exported graph of ATen operators, and builds the ONNX nodes that compute the same."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.node import map_aggregate, map_arg

from lowtide.torch.aliasing import Detached, Variable, View
from lowtide.torch.onnx_file import ELEMENT_TYPES
from lowtide.torch.operators import REWRITES, TRANSLATIONS
from lowtide.torch.operators.builder import Builder, Unsupported, Value
from lowtide.torch.places import WRAP_THE_PARTS, Place, module_of_node, place_of_node

MAX_RANK = 8
MAX_DECOMPOSITIONS = 16  # inside one another
_DETACHING = ("detach", "detach_", "data")
_BOOKKEEPING = ("_assert", "sym_constrain_range", "_record_function", "_enter_autocast", "_exit_autocast", "_vmap")


class Failed:
    """Stands for what could not be translated, so that the walk goes on and finds the other problems."""


@dataclass(frozen=True)
class Call:
    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any  # fake

    @property
    def name(self) -> str:
        return self.op._schema.name.removeprefix("aten::")

    def mapped(self, kind: type, function: Callable[[Any], Any]) -> Call:
        """With `function` applied to each operand of that kind."""
        args, kwargs = map_aggregate((self.args, self.kwargs), lambda a: function(a) if isinstance(a, kind) else a)
        return replace(self, args=tuple(args), kwargs=dict(kwargs))

    def operands(self, kind: type) -> list[Any]:
        found: list[Any] = []
        self.mapped(kind, found.append)
        return found

    def bound(self) -> Call:
        """With every argument present, and by position unless it can only be a keyword."""
        given = dict(zip((a.name for a in self.op._schema.arguments), self.args, strict=False)) | self.kwargs
        values = [(a, given.get(a.name, a.default_value)) for a in self.op._schema.arguments]
        args = tuple(value for a, value in values if not a.kwarg_only)
        return replace(self, args=args, kwargs={a.name: value for a, value in values if a.kwarg_only})


@functools.cache
def _pure_form(op: Any) -> tuple[Any, str | None]:
    """The operator that returns what `op` writes in place or to `out=`, and the argument that it writes."""
    arguments = op._schema.arguments
    written = [a for a in arguments if a.alias_info and a.alias_info.is_write]
    name = op._schema.name.removeprefix("aten::")
    if len(written) != 1 or not (written[0].kwarg_only or name.endswith("_")):
        return op, None
    if name.startswith("__i"):
        name = f"__{name[3:]}"
    elif not written[0].kwarg_only:
        name = name[:-1]
    packet = getattr(torch.ops.aten, name, None)
    types = [str(a.type) for a in arguments if not (a.kwarg_only and a in written)]
    for overload in packet.overloads() if packet and op.namespace == "aten" else ():
        candidate = getattr(packet, overload)
        if [str(a.type) for a in candidate._schema.arguments] == types:
            return candidate, written[0].name
    return op, written[0].name


def _look_up(table: dict[str, Any], call: Call) -> Any:
    return table.get(f"{call.name}.{call.op._schema.overload_name}") or table.get(call.name)


@functools.cache
def _keywords_of(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(p.name for p in inspect.signature(function).parameters.values() if p.kind is p.KEYWORD_ONLY)


def _apply(function: Callable[..., Any], call: Call, *first: Any) -> Any:
    """Keywords that the function does not name are about devices, layouts and the result's type, which is known."""
    call = call.bound()
    return function(*first, *call.args, **{k: v for k, v in call.kwargs.items() if k in _keywords_of(function)})


@functools.cache
def _pytorch_decompositions() -> Any:
    return torch.export.default_decompositions()


def _definition_of(call: Call) -> Callable[[Call], Any]:
    """Ours, or PyTorch's decomposition, or else the operator itself, which tracing opens if it is made of others."""
    if rewrite := _look_up(REWRITES, call):
        return functools.partial(_apply, rewrite)
    table = _pytorch_decompositions()
    function = table[call.op] if call.op in table else call.op  # noqa: SIM401, its get() sees none of its entries
    return lambda call: function(*call.args, **call.kwargs)


def _traced_definition(call: Call, fakes: list[Tensor]) -> GraphModule:
    function = _definition_of(call)

    def definition(*operands: Tensor) -> Any:
        remaining = iter(operands)
        return function(call.mapped(Value, lambda _: next(remaining)))

    try:
        # Before dispatch, a rewrite's operators stay whole, but so would a composite one of PyTorch's.
        graph = make_fx(definition, pre_dispatch=bool(_look_up(REWRITES, call)))(*fakes)
    except Exception as error:
        raise Unsupported(f"the operator {call.name} is not supported with these arguments") from error
    if any(node.target is call.op for node in graph.graph.nodes):
        raise Unsupported(f"the operator {call.name} is not supported")
    return graph


def _leaves(result: Any) -> list[Any]:
    return list(result) if isinstance(result, (tuple, list)) else [result]


def _check_result(call: Call) -> None:
    for result in _leaves(call.result):
        sizes = result.shape if isinstance(result, Tensor) else [result]
        if any(isinstance(size, (torch.SymInt, torch.SymFloat, torch.SymBool)) for size in sizes):
            raise Unsupported(
                f"{call.name} gives a size or a Python number that depends on a tensor's contents",
                "keep sizes fixed and numbers in tensors, as with torch.where or a product with a mask",
            )
        if isinstance(result, Tensor) and (result.dtype not in ELEMENT_TYPES or result.layout != torch.strided):
            raise Unsupported(f"tensors of type {result.dtype} and layout {result.layout} are not supported")
        if isinstance(result, Tensor) and result.dim() > MAX_RANK:
            raise Unsupported(f"tensors have at most {MAX_RANK} axes")


class Translator:
    def __init__(self, g: Builder) -> None:
        self.g = g
        self.problems: list[tuple[str, Place]] = []
        self.writes: dict[Variable, list[tuple[Call, Place]]] = {}  # to the variables that are entered here
        self._gradients = True
        self._node: Node | None = None  # of the user's graph, also while a decomposition is walked
        self._depth = 0

    def run(self, module: GraphModule, operands: Sequence[Any]) -> Any:
        known: dict[Node, Any] = {}
        given: Iterator[Any] = iter(operands)
        for node in module.graph.nodes:
            args, kwargs = map_arg((node.args, node.kwargs), known.__getitem__)
            if node.op == "output":
                return args[0]
            if node.op == "placeholder":
                known[node] = next(given)
            elif node.op == "get_attr":
                known[node] = self._attribute(operator.attrgetter(node.target)(module))
            elif self._depth:
                known[node] = self._step(node, args, kwargs)
            else:
                known[node] = self._noting_problems(node, args, kwargs)
        raise AssertionError("every graph has an output")

    def _attribute(self, value: Any) -> Any:
        return Variable(Value(self.g.tensor(value), value)) if isinstance(value, Tensor) else value

    def _noting_problems(self, node: Node, args: Any, kwargs: Any) -> Any:
        self._node, self.g.scope = node, module_of_node(node)
        try:
            return self._step(node, args, kwargs)
        except Unsupported as error:
            way = f"{error.way_round}, or {WRAP_THE_PARTS}" if error.way_round else WRAP_THE_PARTS
            self.problems.append((f"{error.cause}; {way}", place_of_node(node)))
            return self._stand_in(node.meta.get("val"))

    def _stand_in(self, result: Any) -> Any:
        if isinstance(result, (tuple, list)):
            return [self._stand_in(part) for part in result]
        usable = isinstance(result, Tensor) and result.dtype in ELEMENT_TYPES
        return Variable(Value("", result)) if usable and all(type(n) is int for n in result.shape) else Failed()

    def _step(self, node: Node, args: Any, kwargs: Any) -> Any:
        call, name = Call(node.target, args, kwargs, node.meta.get("val")), node.target.__name__
        if name.startswith(_BOOKKEEPING):
            return None
        if name == "_set_grad_enabled":
            self._gradients = args[0]
            return None
        if name == "wrap_with_set_grad_enabled":
            outer, self._gradients = self._gradients, args[0]
            result, self._gradients = self.run(args[1], args[2:]), outer
            return result
        if name == "wrap_with_autocast":  # its effect is in the types of the results
            return self.run(args[4], args[5:])
        if call.operands(Failed):
            return self._stand_in(call.result)
        if node.target is operator.getitem:
            return args[0][args[1]]
        if not hasattr(node.target, "_schema"):
            raise Unsupported(f"{name} is not supported")
        _check_result(call)
        if call.result is None and not call.op._schema.is_mutable and not node.users:  # such as promote_types
            return None
        if call.name in ("item", "_local_scalar_dense"):  # of a constant, or the check had failed
            return call.result
        return self._operate(call)

    # ---- Variables ----

    def _operate(self, call: Call) -> Any:
        if call.name in _DETACHING:
            return Detached(self.g, call.args[0])
        pure, written = _pure_form(call.op)
        if written is None:
            return self._new_variables(call)
        target = call.kwargs[written] if written in call.kwargs else call.args[0]
        call = replace(call, op=pure, kwargs={key: value for key, value in call.kwargs.items() if key != written})
        if pure._schema.returns[0].alias_info and not pure._schema.returns[0].alias_info.is_write:
            return self._new_variables(call)  # unsqueeze_ and its like change no element
        self._write(target, self._evaluate(call.mapped(Variable, lambda variable: variable.read())), call)
        return target

    def _write(self, target: Variable, value: str, call: Call) -> None:
        assert self._node is not None
        if target.root in self.writes:
            self.writes[target.root].append((call, place_of_node(self._node)))
        target.write(self.g, value if self._gradients else self.g.with_gradient_of(target.read(), value))

    def _new_variables(self, call: Call) -> Any:
        variables = call.operands(Variable)
        reading = call.mapped(Variable, lambda variable: variable.read())
        values = self._evaluate(reading)
        while self.g.side_effects:
            old, new = self.g.side_effects.pop()
            holder = next(variable for variable in variables if variable.value is old)
            holder.value = Value(new, old.example, old.origin)
        if isinstance(values, list):
            return [self._variable(value, reading, variables, index) for index, value in enumerate(values)]
        return self._variable(values, reading, variables, None)

    def _variable(self, value: Any, call: Call, operands: list[Variable], index: int | None) -> Any:
        if not isinstance(value, Value):
            return value
        first = call.args[0] if call.args else None
        shares = isinstance(first, Value) and first.example.untyped_storage() is value.example.untyped_storage()
        if shares and value == first and call.name not in ("alias", "view"):
            return operands[0]
        gradients = self._gradients

        def cut(value: Value) -> Value:
            return value if gradients else Value(self.g.detach(value), value.example)

        def retake(parent: Value) -> Value:
            return cut(_leaves(self._evaluate(replace(call, args=(parent, *call.args[1:]))))[index or 0])

        def layout(parent: Tensor) -> Tensor:
            rest = call.mapped(Value, lambda value: torch.empty(value.shape, device="meta"))
            return _leaves(call.op(parent, *rest.args[1:], **rest.kwargs))[index or 0]

        return View(cut(value), operands[0], retake, layout) if shares else Variable(cut(value))

    # ---- Values ----

    def _evaluate(self, call: Call) -> Any:
        translation = _look_up(TRANSLATIONS, call)
        self.g.result = _leaves(call.result)[0] if _leaves(call.result) else None
        names = _apply(translation, call, self.g) if translation else NotImplemented
        if names is NotImplemented:
            names = self._decompose(call)
        if isinstance(call.result, (tuple, list)):
            return [self._typed(name, fake) for name, fake in zip(names, call.result, strict=True)]
        return self._typed(names, call.result)

    def _typed(self, name: Any, fake: Any) -> Any:
        if name is None or not isinstance(fake, Tensor):
            return Failed() if isinstance(fake, Tensor) else fake
        if isinstance(name, Value):
            if name.shape != tuple(fake.shape):
                raise Unsupported(f"PyTorch gives a result both the shapes {name.shape} and {tuple(fake.shape)}")
            name = self.g.cast(name, fake.dtype)
        if not fake.is_floating_point():
            self.g.depends.pop(name, None)
        return Value(name, fake)

    def _decompose(self, call: Call) -> Any:
        """Traces the operator's definition in simpler ones, and walks that."""
        operands, result = call.operands(Value), _leaves(call.result)[0]
        if self._depth == MAX_DECOMPOSITIONS or not isinstance(result, Tensor):
            raise Unsupported(f"the operator {call.name} is not supported")
        mixed = {value.dtype for value in operands if value.dtype.is_floating_point}
        if len(mixed) == 1 or not result.is_floating_point():
            mixed = set()
        types = [result.dtype if value.dtype in mixed else value.dtype for value in operands]  # as autocast has them
        with result.fake_mode:
            fakes = [
                torch.empty(x.shape, dtype=t, device=x.example.device) for x, t in zip(operands, types, strict=True)
            ]
            graph = _traced_definition(call, fakes)
        variables = [Variable(Value(self.g.cast(x, fake.dtype), fake)) for x, fake in zip(operands, fakes, strict=True)]
        return self._walk_definition(call, graph, variables)

    def _walk_definition(self, call: Call, graph: GraphModule, operands: list[Variable]) -> Any:
        outer, self._gradients = self._gradients, True
        self._depth += 1
        try:
            results = self.run(graph, operands)
        except Unsupported as error:
            if self._depth > 1 or error.way_round:
                raise
            raise Unsupported(f"the operator {call.name} is not supported") from error
        finally:
            self._depth -= 1
            self._gradients = outer
        if results is NotImplemented or any(variable.version for variable in operands):
            raise Unsupported(f"the operator {call.name} is not supported with these arguments")
        values = [result.read() if isinstance(result, Variable) else None for result in _leaves(results)]
        return values if isinstance(call.result, (tuple, list)) else values[0]

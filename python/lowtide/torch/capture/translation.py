"""Walks an exported graph of ATen operators, and builds the ONNX nodes that compute the same."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.node import map_aggregate, map_arg

from lowtide.torch import internals
from lowtide.torch.capture.operators.builder import HALF_TYPES, Builder, Unsupported, Value

from .aliasing import Detached, Variable, View
from .calls import Call, leaves, pure_form
from .dynamic_sizes import DynamicSizes
from .foreign_nodes import ForeignCalls, MayCall, can_call
from .locations import WRAP_THE_PARTS, Location, location_of_node, module_of_node
from .onnx_file import ELEMENT_TYPES, Port
from .operators import COMPLEX, REWRITES, TRANSLATIONS
from .operators.intrinsics import READ_ONLY
from .operators.spectra import PARTS, stored_form
from .operators.symbolic import SYMBOLIC, depends_on_data
from .tape import Tape, Use
from .tracing import AUTOCAST, UNRECORDED
from .verification import Expectation

MAX_RANK = 8
MAX_DECOMPOSITIONS = 16  # the limit on decompositions nested in one another
_DETACHING = ("detach", "detach_", "data")
_BOOKKEEPING = (
    "_assert", "sym_constrain_range", "_record_function", "_set_grad_enabled", "_enter_autocast", "_exit_autocast",
    "_vmap",
)  # fmt: skip


class Failed:
    """Stands for a result that could not be translated, so that the walk goes on and finds the other problems."""


@functools.cache
def _pytorch_decompositions() -> Any:
    return torch.export.default_decompositions()


def _definition_of(call: Call) -> Callable[[Call], Any]:
    """The operator's rewrite, else PyTorch's decomposition, else the operator, which tracing opens if composite."""
    if rewrite := call.entry_in(REWRITES):
        return lambda call: call.pass_to(rewrite)
    table = _pytorch_decompositions()
    function = table[call.op] if call.op in table else call.op  # noqa: SIM401, its get() sees none of its entries
    return lambda call: function(*call.args, **call.kwargs)


def _traced_definition(call: Call, fakes: list[Tensor]) -> GraphModule:
    function = _definition_of(call)

    def definition(*operands: Tensor) -> Any:
        return function(call.with_operands(Value, list(operands)))

    try:
        # Tracing before dispatch keeps a rewrite's operators whole. It cannot serve for a composite operator of
        # PyTorch's, which would stay whole too.
        graph = internals.trace_operators(definition, *fakes, pre_dispatch=bool(call.entry_in(REWRITES)))
    except Unsupported:
        raise
    except Exception as error:
        raise Unsupported(f"the operator {call.name} is not supported with these arguments") from error
    if any(node.target is call.op for node in graph.graph.nodes):
        raise Unsupported(f"the operator {call.name} is not supported")
    return graph


def _fake_like(fake: Tensor, dtype: torch.dtype, mode: AbstractContextManager[object]) -> Tensor:
    with mode:
        return torch.empty(fake.shape, dtype=dtype, device=fake.device)


def _gives_half(call: Call) -> bool:
    """Whether the call has a 16-bit result. A random one does not count, since rounding could take it out of range."""
    is_half = any(isinstance(result, Tensor) and result.dtype in HALF_TYPES for result in leaves(call.result))
    return is_half and torch.Tag.nondeterministic_seeded not in call.op.tags


def _has_wider_operand(call: Call) -> bool:
    """True for `half += full`, or `half * scale` with a float32 scalar tensor. PyTorch then rounds only the result."""
    narrow = (leaves(call.result)[0].dtype, torch.bool)
    return torch.Tag.pointwise in call.op.tags and any(x.dtype not in narrow for x in call.operands(Value))


def _operand_types(call: Call) -> list[torch.dtype]:
    """The types that the operator's definition gets. A trace shows operands as they are before autocast casts them."""
    types, result = [x.dtype for x in call.operands(Value)], leaves(call.result)[0].dtype
    reals = {dtype for dtype in types if dtype.is_floating_point}
    is_cast = len(reals) > 1 or any(dtype.itemsize < result.itemsize for dtype in reals)
    return [result if dtype in reals else dtype for dtype in types] if is_cast and result.is_floating_point else types


def _viewed_operand(call: Call, index: int) -> int | None:
    """The position of the tensor operand that result `index` is a view of. In `meshgrid`, each result has another."""
    if call.name == "channel_shuffle":  # its kernel always copies, although a fake tensor may be a view
        return None
    storage = leaves(call.result)[index].untyped_storage()
    sharing = [place for place, x in enumerate(call.operands(Value)) if x.example.untyped_storage() is storage]
    return index if index in sharing else next(iter(sharing), None)


def _returns_operand(call: Call, index: int, operand: Value) -> bool:
    """Whether the result is the operand itself, as with `contiguous`. To autograd, an equal view is another tensor."""
    with leaves(call.result)[index].fake_mode:
        return leaves(call.mapped(Value, lambda value: value.example).run())[index] is operand.example


def _check_result(call: Call) -> None:
    for result in leaves(call.result):
        sizes = result.shape if isinstance(result, Tensor) else [result]
        if any(map(depends_on_data, sizes)):
            raise Unsupported(
                f"{call.name} gives a size or a Python number that depends on a tensor's contents",
                "keep sizes fixed and numbers in tensors, as with torch.where or a product with a mask",
            )
        if not isinstance(result, Tensor):
            continue
        dtype, shape = stored_form(result)
        if dtype not in ELEMENT_TYPES or result.layout != torch.strided:
            raise Unsupported(f"tensors of type {result.dtype} and layout {result.layout} are not supported")
        if len(shape) > MAX_RANK:
            raise Unsupported(f"tensors have at most {MAX_RANK} axes")


def _is_complex_tensor(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype in PARTS


def _is_complex(call: Call) -> bool:
    return any(map(_is_complex_tensor, [*(x.example for x in call.operands(Value)), *leaves(call.result)]))


class Translator:
    """Interprets an FX graph on Variables. It collects the problems that it meets, and does not stop at the first."""

    def __init__(self, g: Builder, sizes: DynamicSizes | None = None, may_call: MayCall | None = None) -> None:
        self.g, self._sizes, self._may_call = g, sizes, may_call
        self.foreign = ForeignCalls(g)
        self._read_only: set[Variable] = set()
        self.problems: list[tuple[str, Location]] = []
        # The writes to each variable are recorded only if the caller has made that variable a key.
        self.writes: dict[Variable, list[tuple[Call, Location]]] = {}
        self.expectations: list[Expectation] = []
        self.tape = Tape(g)
        self._rebound: dict[Variable, Variable] = {}
        self._node: Node | None = None  # the present node of the user's graph, even inside a decomposition
        self._depth = 0

    @property
    def _gradients(self) -> bool:
        """Whether autograd records the present node. Inside a decomposition, every node counts as recorded."""
        assert self._node is not None
        return self._depth > 0 or not self._node.meta.get(UNRECORDED)

    def current(self, operand: Any) -> Any:
        """The variable that `operand` has become through assignments to its `.data`."""
        while isinstance(operand, Variable) and operand in self._rebound:
            operand = self._rebound[operand]
        return operand

    def run(self, module: GraphModule, operands: Sequence[Any]) -> Any:
        known: dict[Node, Any] = {}
        given: Iterator[Any] = iter(operands)
        for node in module.graph.nodes:
            args, kwargs = map_arg((node.args, node.kwargs), lambda source: self.current(known[source]))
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
            with self._sizes.translating(node) if self._sizes else nullcontext():
                return self._step(node, args, kwargs)
        except Unsupported as error:
            way = f"{error.workaround}, or {WRAP_THE_PARTS}" if error.workaround else WRAP_THE_PARTS
            self.problems.append((f"{error.cause}; {way}", location_of_node(node)))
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
        if name == "wrap_with_set_grad_enabled":  # the grad mode is already marked on each inner node
            return self.run(args[1], args[2:])
        if name == "wrap_with_autocast":  # autocast's effect is already in the types of the results
            return self.run(args[4], args[5:])
        if isinstance(call.result, SYMBOLIC) and not depends_on_data(call.result):  # arithmetic on dynamic sizes
            return call.result
        if call.operands(Failed):
            return self._stand_in(call.result)
        if node.target is operator.getitem:
            return args[0][args[1]]
        if not internals.is_operator(node.target):
            raise Unsupported(f"{name} is not supported")
        _check_result(call)
        if call.result is None and not call.schema.is_mutable and not node.users:  # such as promote_types
            return None
        if call.name in ("item", "_local_scalar_dense"):  # it reads a constant, or `_check_result` would have failed
            return call.result
        return self._operate(call)

    # ---- Variables ----

    def _operate(self, call: Call) -> Any:
        if call.name in _DETACHING:
            return Detached(self.g, call.args[0], through_data=call.name == "data")
        if call.name == "set_data":
            return self._rebind(call)
        pure, written = pure_form(call.op)
        if written is None:
            result = self._new_variables(call)
            self._read_only.update([result] if call.name == READ_ONLY else ())
            return result
        target = call.kwargs[written] if written in call.kwargs else call.args[0]
        call = call.bound()  # the functional form may have other defaults, as `bernoulli` has
        call = replace(call, op=pure, kwargs={key: value for key, value in call.kwargs.items() if key != written})
        if not isinstance(target, Variable) or not call.schema.returns:
            raise Unsupported(f"the operator {call.name} is not supported")
        if call.schema.returns[0].alias_info and not call.schema.returns[0].alias_info.is_write:
            if not self._gradients and self.g.depends.get(target.read()):
                raise Unsupported(f"{call.name} rearranges a tensor but not its gradient", "do it outside no_grad")
            return self._new_variables(call)  # unsqueeze_ and its like change no element
        if target.root in self._read_only:
            raise Unsupported(
                "an autograd.Function's backward() changes a tensor that it has saved", "clone that first"
            )
        if target.value.shape != tuple(call.result.shape):
            if target.root is not target or target in self.writes:
                raise Unsupported(f"{call.name} resizes an input, a buffer or a view", "use its result instead")
            return self._new_variables(call)
        return self._write(target, call)

    def _location(self) -> Location:
        assert self._node is not None
        return location_of_node(self._node)

    def _note_write(self, target: Variable, call: Call) -> None:
        if target in self.writes:
            self.writes[target].append((call, self._location()))

    def _note_use(self, call: Call, operands: Sequence[Any], results: Sequence[Any], values: Any) -> None:
        if self._gradients and not self._depth:
            variables = [result if isinstance(result, Variable) else None for result in results]
            given = [value for value in leaves(values) if isinstance(value, Value)]
            self.tape.uses.append(Use(call, list(operands), variables, given))

    def _write(self, target: Variable, call: Call) -> Variable:
        reading = call.mapped(Variable, lambda variable: variable.read())
        value = self._evaluate_or_call(reading)
        self._note_write(target.root, call)
        if target.through_data:
            self.tape.note_overwrite(target, self._location())
        self._note_use(reading, [None if x is target else x for x in call.operands(Variable)], [target], value)
        target.write(self.g, value, recorded=self._gradients)
        return target

    def _rebind(self, call: Call) -> None:
        """After `x.data = y`, x lies in the memory of y and keeps its own history. Its earlier views stay behind."""
        target, source = call.args
        old, new = target.read(), source.read()
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            raise Unsupported("an assignment to .data changes a tensor's shape or type", "use the new tensor instead")
        self._note_write(target, call)
        self.tape.note_overwrite(target, self._location(), rebinds=True)
        self._rebound[target] = Detached(self.g, source, history=old, through_data=True)

    def _new_variables(self, call: Call) -> Any:
        variables = call.operands(Variable)
        reading = call.mapped(Variable, lambda variable: variable.read())
        values = self._evaluate_or_call(reading)
        while self.g.side_effects:
            old, new = self.g.side_effects.pop()
            holder = next(variable for variable in variables if variable.value is old)
            holder.value = Value(new, old.example, old.origin)
            holder.version += 1
        results = [self._variable(value, reading, variables, index) for index, value in enumerate(leaves(values))]
        self._note_use(reading, variables, results, values)
        return results if isinstance(values, list) else results[0]

    def _variable(self, value: Any, call: Call, operands: list[Variable], index: int) -> Any:
        if not isinstance(value, Value):
            return value
        gradients, values, place = self._gradients, call.operands(Value), _viewed_operand(call, index)

        def cut(value: Value) -> Value:
            return value if gradients else Value(self.g.detach(value), value.example)

        if place is None:
            return Variable(cut(value))
        if value == values[place] and (self._depth or _returns_operand(call, index, values[place])):
            return operands[place]

        def call_on(parent: Any, others: list[Any]) -> Call:
            return call.with_operands(Value, [*others[:place], parent, *others[place + 1 :]])

        def recompute(parent: Value) -> Value:
            return cut(leaves(self._evaluate_or_call(call_on(parent, values)))[index])

        def layout(parent: Tensor) -> Tensor:
            others = [torch.empty(x.shape, dtype=x.dtype, device="meta") for x in values]
            return leaves(call_on(parent, others).run())[index]

        return View(cut(value), operands[place], recompute, layout)

    # ---- Values ----

    def _evaluate_or_call(self, call: Call) -> Any:
        """Leaves to a foreign call what lowtide lacks. A complex tensor stays in the call that has made it."""
        if self._depth or not self._may_call:
            return self._evaluate(call)
        continues = any(x.dtype in PARTS and self.foreign.gives(x) for x in call.operands(Value))
        continues &= call.op.namespace != "lowtide" and any(map(_is_complex_tensor, leaves(call.result)))
        if continues and can_call(call) and self._may_call(call.op):
            return self._call(call, "it takes a complex tensor from PyTorch")
        try:
            return self._evaluate(call)
        except Unsupported as error:
            if not (can_call(call) and self._may_call(call.op)):
                raise
            return self._call(call, error.cause)

    def _call(self, call: Call, cause: str) -> Any:
        assert self._node is not None
        kind = next(result.device.type for result in leaves(call.result) if result is not None)
        dtype = self._node.meta.get(AUTOCAST, {}).get(kind)
        return self._results(call, self.foreign.add(call, dtype and (kind, dtype), self._location(), cause))

    def _evaluate(self, call: Call) -> Any:
        if _is_complex(call):
            return self._evaluate_complex(call)
        if _gives_half(call) and _has_wider_operand(call):
            return self._results(call, self._in_float32(call))
        translation = call.entry_in(TRANSLATIONS)
        self.g.result, self.g.has_rounded = next(iter(leaves(call.result)), None), False
        names = call.pass_to(translation, self.g) if translation else NotImplemented
        if names is NotImplemented:
            names = self._decompose(call)
        elif self.g.has_rounded and _gives_half(call):
            names = self._in_float32(call)
        return self._results(call, names)

    def _evaluate_complex(self, call: Call) -> Any:
        translation = call.entry_in(COMPLEX)
        self.g.result = call.result
        if not translation or (names := call.pass_to(translation, self.g)) is NotImplemented:
            raise Unsupported(f"{call.name} with complex tensors is not supported", "use abs or view_as_real first")
        return self._results(call, names)

    def _in_float32(self, call: Call) -> Any:
        """Translates the call in float32, as PyTorch computes it. A scalar operand need not fit 16 bits: 65536, say."""
        mode = leaves(call.result)[0].fake_mode

        def wide(dtype: torch.dtype) -> torch.dtype:
            return torch.float32 if dtype in HALF_TYPES else dtype

        def widened(fake: Any) -> Any:
            return _fake_like(fake, wide(fake.dtype), mode) if isinstance(fake, Tensor) else fake

        call = call.mapped(Value, lambda x: Value(self.g.cast(x, wide(x.dtype)), widened(x.example)))
        return self._evaluate(replace(call.mapped(torch.dtype, wide), result=map_aggregate(call.result, widened)))

    def _results(self, call: Call, names: Any) -> Any:
        if isinstance(call.result, (tuple, list)):
            return [self._result(call, name, fake) for name, fake in zip(names, call.result, strict=True)]
        return self._result(call, names, call.result)

    def _result(self, call: Call, name: Any, fake: Any) -> Any:
        assert self._node is not None
        if name is None or not isinstance(fake, Tensor):
            return Failed() if isinstance(fake, Tensor) else fake
        if isinstance(name, Value):
            if name.shape != tuple(fake.shape):
                raise Unsupported(f"PyTorch gives a result both the shapes {name.shape} and {tuple(fake.shape)}")
            name = self.g.cast(name, fake.dtype)
        dtype, shape = stored_form(fake)
        if not dtype.is_floating_point:
            self.g.depends.pop(name, None)
        self.expectations.append(Expectation(Port(name, dtype, shape), call.name, self._node))
        return Value(name, fake)

    def _decompose(self, call: Call) -> Any:
        """Traces the operator's definition in terms of simpler operators, and translates that trace."""
        operands, result = call.operands(Value), leaves(call.result)[0]
        if self._depth == MAX_DECOMPOSITIONS or not isinstance(result, Tensor):
            raise Unsupported(f"the operator {call.name} is not supported")
        types = _operand_types(call)
        fakes = [_fake_like(x.example, dtype, result.fake_mode) for x, dtype in zip(operands, types, strict=True)]
        with result.fake_mode:
            graph = _traced_definition(call, fakes)
        variables = [Variable(Value(self.g.cast(x, fake.dtype), fake)) for x, fake in zip(operands, fakes, strict=True)]
        return self._walk_definition(call, graph, variables)

    def _walk_definition(self, call: Call, graph: GraphModule, operands: list[Variable]) -> Any:
        self._depth += 1
        try:
            results = self.run(graph, operands)
        except Unsupported as error:
            if self._depth > 1 or error.workaround:
                raise
            raise Unsupported(f"the operator {call.name} is not supported") from error
        finally:
            self._depth -= 1
        if results is NotImplemented or any(variable.version for variable in operands):
            raise Unsupported(f"the operator {call.name} is not supported with these arguments")
        values = [result.read() if isinstance(result, Variable) else None for result in leaves(results)]
        return values if isinstance(call.result, (tuple, list)) else values[0]

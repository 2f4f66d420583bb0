"""Corrects how TorchDynamo traces an `autograd.Function`, and notes what it takes to call the function itself."""

import inspect
import operator
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from types import CodeType
from typing import Any
from unittest import mock

import torch
import torch._dynamo
from torch.fx import Node

_ORIGINAL = "lowtide_original"  # a key in the meta of Dynamo's node
# Dynamo's graphs would lose the effect of these methods of a context.
_UNTRACED = frozenset({"mark_dirty", "set_materialize_grads"})


@dataclass(frozen=True)
class Original:
    """The call that one of Dynamo's nodes stands for."""

    apply: Callable[..., Any]
    arguments: tuple[Any, ...]  # constants, and a Node for each tensor and each number that changes
    places: dict[int, int]  # from a position among the node's results to one among those of `apply`


def original_of(node: Node) -> Original | None:
    """For an autograd function's node, whose arguments are the graphs of forward() and backward(), and the operands."""
    return node.meta.get(_ORIGINAL)


def context_arguments(node: Node) -> int:
    """1 where the graphs of an autograd function take its context first, as in older versions, and otherwise 0."""
    return int("args_tensor_mask" in node.kwargs)


def non_differentiable_results(node: Node) -> Sequence[int]:
    """The positions of the results that an autograd function gives to `mark_non_differentiable`."""
    return node.kwargs.get("non_differentiable_idx") or ()


def changes_a_context(code: CodeType) -> bool:
    """Whether it is a forward() that Dynamo would compile wrongly when autograd calls it with a real context."""
    return not _UNTRACED.union(["mark_non_differentiable"]).isdisjoint(code.co_names)


def _end_graph(cause: str) -> None:
    torch._dynamo.exc.unimplemented(gb_type=f"an autograd.Function {cause}", context="", explanation="", hints=[])


def _is_in_graph(variable: Any) -> bool:
    return isinstance(variable, torch._dynamo.variables.TensorVariable | torch._dynamo.variables.SymNodeVariable)


def _argument(variable: Any) -> Any:
    """backward() may read an object, such as a module, when it has changed. A graph has what it was in forward()."""
    if not (_is_in_graph(variable) or variable.is_python_constant()):
        _end_graph("takes an object or a list of tensors")
    return variable.as_proxy().node if _is_in_graph(variable) else variable.as_python_constant()


def _note_original(function: Any, arguments: tuple[Any, ...], result: Any, tracer: Any) -> None:
    nodes = reversed(tracer.output.current_tracer.graph.nodes)
    node = next(node for node in nodes if node.target is torch._functorch.autograd_function.autograd_function_apply)
    parts = [result] if _is_in_graph(result) else getattr(result, "items", ())
    made = {place: part.as_proxy().node for place, part in enumerate(parts) if _is_in_graph(part)}
    places = {n.args[1] if n.target is operator.getitem else 0: p for p, n in made.items() if node in (n, *n.args[:1])}
    node.meta[_ORIGINAL] = Original(function.apply, arguments, places)


def tracing_functions() -> AbstractContextManager[object]:
    variables = torch._dynamo.variables
    call_apply = variables.AutogradFunctionVariable.call_apply

    def call(variable: Any, tracer: Any, args: Any, kwargs: Any) -> Any:
        args, function = [argument.realize() for argument in args], variable.fn_cls
        parameters = inspect.signature(function.forward).parameters.values()
        if len(args) == len(parameters) and any(each.kind is each.VAR_POSITIONAL for each in parameters):
            _end_graph("has as many arguments as parameters")  # Dynamo may conclude that it takes no context
        if not torch.is_grad_enabled():
            return call_apply(variable, tracer, args, kwargs)
        if kwargs:
            _end_graph("takes keyword arguments")
        arguments = tuple(map(_argument, args))
        if not any(
            getattr(argument, "requires_grad", False) is not False for argument in args if _is_in_graph(argument)
        ):
            mode = variables.GradModeVariable.create(tracer, False, initialized=True)  # as in any forward()
            try:
                return call_apply(variable, tracer, args, kwargs)
            finally:
                mode.exit(tracer)
        for method in (function.forward, function.setup_context):
            if found := _UNTRACED.intersection(inspect.unwrap(method).__code__.co_names):
                _end_graph(f"calls {min(found)}")
        result = call_apply(variable, tracer, args, kwargs)
        _note_original(function, arguments, result, tracer)
        return result

    return mock.patch.object(variables.AutogradFunctionVariable, "call_apply", call)

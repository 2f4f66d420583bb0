"""Keeps an `autograd.Function` inside the graph if its backward() only scales each element's gradient.

That covers straight-through estimators, surrogate gradients, gradient reversal and hand-written activations. Such a
function is differentiated as `x * slope`, where the slope is what its backward() makes of a gradient of ones.
"""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node

from lowtide.torch import internals
from lowtide.torch.capture.calls import leaves
from lowtide.torch.capture.operators.intrinsics import with_gradient_of
from lowtide.torch.internals import dynamo

from .nodes import example_of, is_dense_tensor, restore_public_forms, why_not_traceable

_KEEP_LINEAR = {"clone", "contiguous", "neg", "to", "float", "type_as", "view_as", "div", "truediv", "mul"}
_IN_PLACE = {"setitem", "iadd", "isub", "imul", "itruediv"}


def _name(node: Node) -> str:
    return str(getattr(node.target, "__name__", node.target))


def _writes(node: Node) -> bool:
    return node.op != "placeholder" and (_name(node) in _IN_PLACE or _name(node).endswith("_") or "out" in node.kwargs)


def _is_linear(node: Node, scaled: Collection[Node]) -> bool:
    """Whether each element of its result is a multiple of the gradient's, as those of the `scaled` nodes are."""
    name = _name(node).removeprefix("i") if _name(node) in _IN_PLACE else _name(node).removesuffix("_")
    given = [isinstance(argument, Node) and argument in scaled for argument in node.args]
    zeros = [is_scaled or argument == 0 for is_scaled, argument in zip(given, node.args, strict=True)]
    if node.kwargs.keys() - {"dtype", "memory_format"} or (_writes(node) and not given[0]):
        return False
    if name in ("add", "sub"):
        return all(zeros)
    if name == "where":
        return node.op == "call_function" and not given[0] and all(zeros[1:])
    if name in ("masked_fill", "setitem"):
        return given == [True, False, False] and node.args[2] == 0
    if name in ("type_as", "view_as"):
        return given[0]
    return name in _KEEP_LINEAR and sum(given) == 1 and (given[0] or name == "mul")


def _scales_each_element(backward: GraphModule, first: int, operands: list[Node]) -> bool:
    """`first` is the position of the gradient among the arguments of `backward`."""
    gradient = backward.graph.find_nodes(op="placeholder")[first]
    scaled = {gradient}

    def is_like_gradient(node: Node) -> bool:
        """Shapes are compared as text, since comparing their symbols would add a guard."""
        example = example_of(node)
        is_real = is_dense_tensor(example) and example.is_floating_point()
        return is_real and str(example.shape) == str(example_of(gradient).shape)

    for node in backward.graph.nodes:
        if node.op == "output" or scaled.isdisjoint(node.all_input_nodes):
            if node.op != "output" and _writes(node):
                return False
        elif not _is_linear(node, scaled) or not (_name(node) == "setitem" or is_like_gradient(node)):
            return False
        else:
            scaled.add(node)
    results = zip(backward.graph.output_node().args[0], operands, strict=False)
    return all(r is None or (r in scaled and is_like_gradient(operand)) for r, operand in results)


class _Scaling:
    """Takes the place of Dynamo's operator for such a function. On real tensors it still is that operator."""

    def __init__(self, node: Node, forward: GraphModule, backward: GraphModule) -> None:
        self._operator, self._options, self._forward, self._backward = node.target, dict(node.kwargs), forward, backward
        self._context = [None] * dynamo.context_arguments(node)
        self.__name__ = "scaling_function"

    def __call__(self, *operands: Any) -> Any:
        if not any(isinstance(operand, internals.FakeTensor) for operand in operands):
            return self._operator(self._forward, self._backward, *operands, **self._options)
        results, saved = Interpreter(self._forward).run(*self._context, *operands)
        (y,) = leaves(results)
        slopes = Interpreter(self._backward).run(*self._context, torch.ones_like(y), *saved)
        terms = [x * slope.detach() for x, slope in zip(operands, slopes, strict=False) if slope is not None]
        y = with_gradient_of(y.detach(), sum(terms[1:], terms[0]).to(y.dtype))
        return y if isinstance(results, Tensor) else (y,)


def is_scaling_function(node: Node) -> bool:
    return isinstance(node.target, _Scaling)


def _can_scale(node: Node, forward: GraphModule, backward: GraphModule) -> bool:
    results = leaves(forward.graph.output_node().args[0][0])
    if len(results) != 1 or not is_dense_tensor(example_of(results[0])) or dynamo.marks_results(node):
        return False
    if any(why_not_traceable(part) for body in (forward, backward) for part in body.graph.nodes):
        return False
    has_gradient = any(backward.graph.output_node().args[0])
    return has_gradient and _scales_each_element(backward, dynamo.context_arguments(node), list(node.args[2:]))


def inline_scaling_functions(module: GraphModule) -> None:
    for node in list(filter(dynamo.is_autograd_function, module.graph.nodes)):
        holders = node.args[:2]
        forward, backward = (getattr(module, holder.target) for holder in holders)
        if _can_scale(node, forward, backward):
            restore_public_forms(forward)
            restore_public_forms(backward)
            node.target, node.args, node.kwargs = _Scaling(node, forward, backward), node.args[2:], {}
            for holder in holders:
                module.graph.erase_node(holder)

"""Keeps an `autograd.Function` inside the graph, with its own backward() as the backward pass of that part."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node

from lowtide.torch import internals
from lowtide.torch.capture.calls import leaves
from lowtide.torch.capture.operators.intrinsics import incoming_gradient, read_only, with_backward
from lowtide.torch.internals import dynamo, functions

from .nodes import example_of, restore_public_forms, why_not_traceable


def _is_real(value: object) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def _protected(saved: Sequence[Any], visible: Sequence[Any]) -> list[Any]:
    """backward() is traced ahead of its time, so it must not change a tensor that other code can see."""
    storages = {x.untyped_storage() for x in visible if isinstance(x, Tensor)}
    return [read_only(x) if isinstance(x, Tensor) and x.untyped_storage() in storages else x for x in saved]


class Function:
    """Takes the place of Dynamo's operator. It gets that operator's operands, and the user's arguments."""

    def __init__(self, node: Node, original: functions.Original, forward: GraphModule, backward: GraphModule) -> None:
        self._original, self._places, self._forward, self._backward = original.apply, original.places, forward, backward
        self._context = [None] * functions.context_arguments(node)
        self._without_gradient = functions.non_differentiable_results(node)
        self._count = None if isinstance(example_of(node), Tensor) else len(example_of(node))
        causes = (why_not_traceable(part) for body in (forward, backward) for part in body.graph.nodes)
        has_empty = any(
            isinstance(y, Tensor) and 0 in map(dynamo.expected_size, y.shape) for y in leaves(example_of(node))
        )
        # why_not_traceable reads this. The library drops an empty tensor, and with it the backward pass.
        self.obstacle = "a result is empty" if has_empty else next(filter(None, causes), None)
        self.__name__ = "autograd_function"

    def __call__(self, operands: Sequence[Any], arguments: Sequence[Any]) -> Any:
        """On real tensors it calls the function itself, since Dynamo's graphs have lost its second derivative."""
        if internals.is_in_fake_mode():
            results = dict(enumerate(self._traced(operands)))
        else:
            given = leaves(self._original(*arguments))
            results = {index: given[place] for index, place in self._places.items()}
        return results[0] if self._count is None else tuple(map(results.get, range(self._count)))

    def _traced(self, operands: Sequence[Any]) -> list[Any]:
        with torch.no_grad():
            given, saved = Interpreter(self._forward).run(*self._context, *operands)
        results = leaves(given)
        numbers = [n for n, y in enumerate(results) if _is_real(y) and n not in self._without_gradient]
        if not (torch.is_grad_enabled() and numbers):
            return results
        seeds: list[Any] = [torch.zeros_like(y) if isinstance(y, Tensor) else None for y in results]
        for number in numbers:
            seeds[number] = incoming_gradient(results[number])
        pairs = self._gradients(operands, seeds, _protected(saved, [*operands, *results]))
        differentiated = iter(with_backward([results[n] for n in numbers], [seeds[n] for n in numbers], pairs))
        return [next(differentiated) if number in numbers else y for number, y in enumerate(results)]

    def _gradients(self, operands: Sequence[Any], seeds: list[Any], saved: list[Any]) -> list[tuple[Tensor, Tensor]]:
        """Each operand that backward() gives a gradient, with that gradient as autograd would shape and cast it."""
        with torch.no_grad(), internals.without_autocast():
            own = [seed if seed is None else seed.clone() for seed in seeds]  # backward() may write to them
            found = leaves(Interpreter(self._backward).run(*self._context, *own, *saved))
            pairs = [(x, dx) for x, dx in zip(operands, found, strict=False) if dx is not None and _is_real(x)]
            return [(x, (dx if x.is_complex() else dx.real).sum_to_size(x.shape).to(x.dtype)) for x, dx in pairs]


def _prepare_body(body: GraphModule) -> None:
    """Dynamo turns gradients off around the code, and then on again, whatever the caller has."""
    code = [node for node in body.graph.nodes if node.op not in ("placeholder", "output")]
    if code and all(node.target is dynamo.SET_GRAD_ENABLED for node in (code[0], code[-1])) and not code[0].args[0]:
        body.graph.erase_node(code[0])
        body.graph.erase_node(code[-1])
    restore_public_forms(body)


def inline_functions(module: GraphModule) -> None:
    for node in list(module.graph.nodes):
        if not (original := functions.original_of(node)):
            continue
        holders = node.args[:2]
        bodies = [getattr(module, holder.target) for holder in holders]
        for body in bodies:
            _prepare_body(body)
        node.target = Function(node, original, *bodies)
        node.args, node.kwargs = (node.args[2:], original.arguments), {}
        for holder in holders:
            module.graph.erase_node(holder)

"""Keeps an `autograd.Function` inside the graph, with its own backward() as the backward pass of that part."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node

from lowtide.torch import internals
from lowtide.torch.capture.calls import leaves
from lowtide.torch.capture.operators.intrinsics import incoming_gradient, read_only, with_backward
from lowtide.torch.internals import dynamo

from .nodes import restore_public_forms, why_not_traceable


def _is_real(value: object) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


class _InPyTorch(torch.autograd.Function):
    """Runs a Function on real tensors. Dynamo's own operator would silently lose its second derivative."""

    @staticmethod
    def forward(ctx: Any, function: "Function", *operands: Any) -> Any:
        given, saved = function.forward(operands)
        results = leaves(given)
        ctx.mark_non_differentiable(*(results[number] for number in function.without_gradient))
        # Autograd has to keep the results, so that they get their history, and so that no cycle keeps them alive.
        ctx.places = [index for index, x in enumerate(saved) if isinstance(x, Tensor) and any(x is y for y in results)]
        ctx.save_for_backward(*(saved[index] for index in ctx.places))
        ctx.saved = [None if index in ctx.places else x for index, x in enumerate(saved)]
        ctx.function, ctx.count = function, len(operands)
        return given

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, *seeds: Any) -> Any:
        results = dict(zip(ctx.places, ctx.saved_tensors, strict=True))
        found = ctx.function.backward(seeds, [results.get(index, x) for index, x in enumerate(ctx.saved)])
        if not internals.backward_retains_graph():
            ctx.saved = None
        return None, *found, *[None] * (ctx.count - len(found))


class Function:
    """Takes the place of Dynamo's operator for such a function."""

    def __init__(self, node: Node, forward: GraphModule, backward: GraphModule) -> None:
        self._forward, self._backward, self._context = forward, backward, [None] * dynamo.context_arguments(node)
        self.without_gradient = dynamo.non_differentiable_results(node)
        causes = (why_not_traceable(part) for body in (forward, backward) for part in body.graph.nodes)
        self.obstacle = next(filter(None, causes), None)  # why_not_traceable reads this
        self.__name__ = "autograd_function"

    def forward(self, operands: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
        """The result, and what is saved for `backward`."""
        return Interpreter(self._forward).run(*self._context, *operands)

    def backward(self, seeds: Sequence[Any], saved: Sequence[Any]) -> list[Any]:
        return leaves(Interpreter(self._backward).run(*self._context, *seeds, *saved))

    def __call__(self, *operands: Any) -> Any:
        if not internals.is_in_fake_mode():
            return _InPyTorch.apply(self, *operands)
        with torch.no_grad():
            given, saved = self.forward(operands)
        results = leaves(given)
        numbers = [n for n, y in enumerate(results) if _is_real(y) and n not in self.without_gradient]
        if torch.is_grad_enabled() and numbers:
            incoming = {number: incoming_gradient(results[number]) for number in numbers}
            seeds = [
                incoming.get(n, torch.zeros_like(y)) if isinstance(y, Tensor) else None for n, y in enumerate(results)
            ]
            pairs = self._gradients(operands, seeds, _protected(saved, [*operands, *results]))
            differentiated = with_backward([results[n] for n in numbers], [*incoming.values()], pairs)
            for number, y in zip(numbers, differentiated, strict=True):
                results[number] = y
        return results[0] if isinstance(given, Tensor) else tuple(results)

    def _gradients(self, operands: Sequence[Any], seeds: list[Any], saved: list[Any]) -> list[tuple[Tensor, Tensor]]:
        """Each operand that backward() gives a gradient, with that gradient as autograd would shape and cast it."""
        with torch.no_grad(), internals.without_autocast():
            own = [seed if seed is None else seed.clone() for seed in seeds]  # backward() may write to them
            found = self.backward(own, saved)
            pairs = [(x, dx) for x, dx in zip(operands, found, strict=False) if dx is not None and _is_real(x)]
            return [(x, (dx if x.is_complex() else dx.real).sum_to_size(x.shape).to(x.dtype)) for x, dx in pairs]


def _protected(saved: Sequence[Any], visible: Sequence[Any]) -> list[Any]:
    """backward() is traced ahead of its time, so it must not change a tensor that other code can see."""
    storages = {x.untyped_storage() for x in visible if isinstance(x, Tensor)}
    return [read_only(x) if isinstance(x, Tensor) and x.untyped_storage() in storages else x for x in saved]


def _prepare_body(body: GraphModule) -> None:
    """Dynamo turns gradients off around the code. That is for the caller to decide: a second derivative needs them."""
    code = [node for node in body.graph.nodes if node.op not in ("placeholder", "output")]
    if code and all(node.target is dynamo.SET_GRAD_ENABLED for node in (code[0], code[-1])) and not code[0].args[0]:
        body.graph.erase_node(code[0])
        body.graph.erase_node(code[-1])
    restore_public_forms(body)
    inline_functions(body)


def inline_functions(module: GraphModule) -> None:
    for node in [
        node for node in module.graph.nodes if dynamo.is_autograd_function(node) and not dynamo.marks_dirty(node)
    ]:
        holders = node.args[:2]
        bodies = [getattr(module, holder.target) for holder in holders]
        for body in bodies:
            _prepare_body(body)
        node.target, node.args, node.kwargs = Function(node, *bodies), node.args[2:], {}
        for holder in holders:
            module.graph.erase_node(holder)

"""Changes a module's buffers and parameters after a pass, as its forward() would have."""

import weakref
from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.autograd.graph import Node

from lowtide.errors import UsageError
from lowtide.torch import internals
from lowtide.torch.capture.captured import Captured
from lowtide.torch.operands import byte_span

from .invocation import Invocation


def changed_in_place(captured: Captured) -> list[str]:
    return [*captured.updated_statistics, *captured.updated, *captured.increments]


def _overlap(a: Tensor, b: Tensor) -> bool:
    first, second = byte_span(a), byte_span(b)
    return max(first.start, second.start) < min(first.stop, second.stop)


def refuse_shared_memory(captured: Captured, invocation: Invocation, operands: Mapping[str, Tensor]) -> None:
    """In a graph, a write to one tensor does not reach another one that lies in the same memory."""
    written = defaultdict(list)
    for name in captured.updated:
        written[invocation.tensors[name].untyped_storage()].append(name)
    for other, tensor in operands.items() if written else ():
        for name in written[tensor.untyped_storage()]:
            if name != other and _overlap(invocation.tensors[name], tensor):
                raise UsageError(f"forward() changes '{name}', which shares its memory with '{other}': clone one")


def _overwrite(tensor: Tensor, values: Tensor) -> None:
    """A buffer takes over the history of its new values, which a loss or the next call may go back through."""
    is_trained = isinstance(tensor, nn.Parameter) or (tensor.requires_grad and tensor.is_leaf)
    if is_trained:
        tensor.data.copy_(values)
    else:
        with torch.set_grad_enabled(values.requires_grad):
            tensor.copy_(values)


def _grad_fn_number(tensor: Tensor) -> int | None:
    """Identifies the tensor's `grad_fn` without keeping it alive."""
    return internals.sequence_number(tensor.grad_fn) if tensor.grad_fn else None


def end_history_with_backward(buffer: Tensor, node: Node) -> None:
    """Detaches the buffer once the pass that made it has been differentiated and freed.

    Otherwise a running average that is not detached would chain all passes, and each backward would visit them all.
    """
    alive, history = weakref.ref(buffer), _grad_fn_number(buffer)

    def detach(*_: object) -> None:
        tensor, is_freed = alive(), not internals.backward_retains_graph()
        if tensor is not None and is_freed and _grad_fn_number(tensor) == history and not internals.is_view(tensor):
            tensor.detach_()

    node.register_hook(detach)


def store_changes(captured: Captured, invocation: Invocation, outputs: Sequence[Tensor]) -> None:
    """Stores the updated buffers and the counters. The engine has already updated the running statistics."""
    for name, values in zip(captured.updated, outputs[len(outputs) - len(captured.updated) :], strict=True):
        _overwrite(invocation.tensors[name], values)
    for name, step in captured.increments.items():
        invocation.tensors[name].add_(step)

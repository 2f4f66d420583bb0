"""Watches the operators that PyTorch runs during a wrapped module's call, which are outside the budget."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn
from torch.fx import Node

from lowtide.torch import internals
from lowtide.torch.capture.locations import Location, location_of_frames

from .nodes import CAUSE, is_dense_tensor, location_of

_HEAVY = ("convolution", "_convolution", "conv1d", "conv2d", "conv3d", "conv_t", "mkldnn_convolution")
_ATTENTION = ("_scaled_dot_product", "scaled_dot_product", "_native_multi_head", "_transformer_encoder_layer")


def is_heavy(op: Any) -> bool:
    """Whether it is the forward pass of a convolution or of attention."""
    name = internals.name_of(op)
    return name.startswith(_HEAVY + _ATTENTION) and not name.endswith("backward")


def may_call(op: Any) -> bool:
    """Whether a plan may call PyTorch for it. A heavy operator's workspace would lie outside the budget unnoticed."""
    return not is_heavy(op)


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, tuple | list):
        for part in value:
            yield from tensors_in(part)
    elif isinstance(value, Tensor):
        yield value


def _written(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Tensor]:
    for index, argument in enumerate(internals.schema_of(op).arguments):
        if argument.alias_info and argument.alias_info.is_write:
            yield from filter(
                is_dense_tensor, tensors_in(args[index] if index < len(args) else kwargs.get(argument.name))
            )


class Watch(internals.ModeBesideDynamo):
    """Calls `before_write(tensor)` ahead of each write, and `after(op, args, result)` behind each operator."""

    def __init__(self, before_write: Callable[[Tensor], None], after: Callable[[Any, Any, Any], None]) -> None:
        super().__init__()
        self._before_write, self._after = before_write, after
        self._node: Node | None = None

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if internals.schema_of(op).is_mutable:
            for tensor in _written(op, args, kwargs or {}):
                self._before_write(tensor)
        result = op(*args, **(kwargs or {}))
        self._after(op, args, result)
        return result

    @contextmanager
    def running(self, node: Node) -> Iterator[None]:
        """Says that the operators come from this node of a graph, and not from the Python code on the stack."""
        self._node = node
        try:
            yield
        finally:
            self._node = None

    def location(self, module: nn.Module) -> Location:
        if self._node:
            return location_of(self._node)
        return location_of_frames(module, reversed(list(traceback.walk_stack(sys._getframe()))))

    def cause(self) -> str | None:
        """Why the present operator is left to PyTorch, if it is part of a graph."""
        return self._node and (self._node.meta.get(CAUSE) or "its part of the graph is too small to be worth a plan")

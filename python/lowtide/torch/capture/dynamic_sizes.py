"""Captures a module with symbolic sizes along some axes of its inputs, and collects the guards that result.

A guard is a condition on the sizes that some code has branched on: the module's, PyTorch's or a translation's. The
graph is right wherever all of them hold. PyTorch's kernels also branch to choose an algorithm or a layout, as on
whether a size is even or a tensor has 2^31 elements. That changes no result, so it must not become a guard.
"""

from __future__ import annotations

import traceback
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lowtide.torch import internals

from .locations import Location, location_of_frames, location_of_node
from .operators.builder import Builder, Unsupported
from .size_arithmetic import Axis, SizeArithmetic

# The shape of these functions' results is one formula for all the operands that they accept, and lowtide translates
# each of them itself. A function that is missing here may refuse sizes needlessly, but is never wrong.
_VIEWS_AND_PRODUCTS = """view reshape view_as reshape_as flatten unflatten contiguous clone repeat linear matmul
    __matmul__ bmm baddbmm einsum"""
_LAYERS = """conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution max_pool1d max_pool2d
    max_pool3d max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices avg_pool1d avg_pool2d avg_pool3d
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d
    adaptive_max_pool3d max_unpool2d max_unpool3d interpolate grid_sample pixel_shuffle pad unfold batch_norm
    instance_norm group_norm layer_norm scaled_dot_product_attention multi_head_attention_forward softmax log_softmax
    dropout dropout1d dropout2d dropout3d lstm gru rnn_tanh rnn_relu"""
_UNGUARDED_IN_MODULE = frozenset(f"{_VIEWS_AND_PRODUCTS} {_LAYERS}".split())
# A translation that calls a layer traces PyTorch's definition of it, whose branches do matter.
_UNGUARDED_IN_TRANSLATION = frozenset(_VIEWS_AND_PRODUCTS.split())
# Where these cannot tell whether a bound lies inside the axis, PyTorch would take the size for one that the data sets.
_SLICING = frozenset({"__getitem__", "__setitem__", "slice", "narrow"})
_FIX_THE_AXIS = "leave that axis out of dynamic_shapes"


@dataclass(frozen=True)
class Guard:
    condition: Any  # a SymPy expression
    location: Location

    @property
    def fixes_a_number(self) -> bool:
        return bool(self.condition.is_Equality and self.condition.rhs.is_number and self.condition.rhs != 0)


class DynamicSizes(TorchFunctionMode):
    """The state of one capture. `dynamic` has the numbers of the dynamic axes of each input."""

    def __init__(self, module: nn.Module, dynamic: Sequence[Collection[int]]) -> None:
        super().__init__()
        self.guards: list[Guard] = []
        self.symbols: dict[Any, tuple[int, int]] = {}  # for each symbol, the numbers of its input and of its axis
        self._module, self._dynamic = module, dynamic
        self._only_chooses_kernel = False
        self._translated: Location | None = None
        self._stack = ExitStack()

    @property
    def dynamic_shapes(self) -> tuple[dict[int, Any], ...]:
        """For torch.export. With Dim.AUTO it raises no error for a guard."""
        return tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in self._dynamic)

    @contextmanager
    def capturing(self) -> Iterator[None]:
        with self._stack, internals.sizes_may_be_one(True), self:
            yield

    def follow(self, inputs: Sequence[Tensor]) -> None:
        """Takes the fake inputs, before any code has looked at them."""
        for index, (x, axes) in enumerate(zip(inputs, self._dynamic, strict=True)):
            self.symbols |= {internals.expression_of(x.shape[axis]): (index, axis) for axis in axes}
        watch = internals.watching_guards(inputs[0], lambda: self._only_chooses_kernel, self._note)
        self._stack.enter_context(watch)

    def arithmetic(self, g: Builder, inputs: Sequence[str]) -> SizeArithmetic:
        return SizeArithmetic(g, {symbol: Axis(inputs[index], axis) for symbol, (index, axis) in self.symbols.items()})

    @contextmanager
    def translating(self, node: torch.fx.Node) -> Iterator[None]:
        """Refuses a translation that needs a size as a plain number, since the module itself did not."""
        operator = internals.name_of(node.target) if internals.is_operator(node.target) else node.name
        refusal = Unsupported(f"{operator} is only supported here if its sizes are fixed", _FIX_THE_AXIS)
        self._translated, known = location_of_node(node), len(self.guards)
        try:
            with internals.with_symbolic_kernels():
                yield
        except TypeError as error:  # a symbolic number cannot be hashed, nor be passed to NumPy
            raise refusal from error
        except Unsupported as error:
            if len(self.guards) == known or error.workaround:
                raise
            raise refusal from error
        if any(guard.fixes_a_number for guard in self.guards[known:]):
            raise refusal

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, before = getattr(function, "__name__", "").partition(".")[0], self._only_chooses_kernel
        self._only_chooses_kernel |= name in (_UNGUARDED_IN_TRANSLATION if self._translated else _UNGUARDED_IN_MODULE)
        try:
            with internals.sizes_may_be_one(name not in _SLICING):
                if name == "max_pool1d":  # only its form with indices keeps a size symbolic
                    return nn.functional.max_pool1d_with_indices(*args, **(kwargs or {}))[0]
                return function(*args, **(kwargs or {}))
        finally:
            self._only_chooses_kernel = before

    def _note(self, condition: Any) -> None:
        frames = reversed([*traceback.walk_stack(None)])
        self.guards.append(Guard(condition, self._translated or location_of_frames(self._module, frames)))

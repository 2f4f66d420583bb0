"""Turns one call of a module into an ONNX graph, without running it.

tracing.py records the call's ATen operators with torch.export, on fake tensors. translation.py walks that trace, and
turns each operator into ONNX nodes with the table in operators/. foreign_nodes.py takes those that the table lacks.
assembly.py connects the nodes to the module's arguments and state, and verification.py checks their shapes and types
against the trace.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from lowtide.errors import UsageError
from lowtide.torch import internals
from lowtide.torch.structure import flatten

from .assembly import Assembly
from .captured import Captured
from .dynamic_sizes import DynamicSizes
from .foreign_nodes import MayCall
from .locations import Location, refusal
from .onnx_file import ELEMENT_TYPES
from .tracing import named_tensors, proper_parameters, trace_module

__all__ = ["capture"]


def capture(
    module: nn.Module,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    gradients: bool = True,
    frozen: Collection[str] = (),
    sparse: bool = False,
    sizes: DynamicSizes | None = None,
    where: Callable[[], Location] | None = None,
    may_call: MayCall | None = None,
) -> Captured:
    """Captures `module(*args, **kwargs)` under the caller's autocast and grad mode. The tensors' values do not matter.

    With `gradients=False`, a module whose values are right but whose gradients would be wrong is accepted, and
    `Captured.gradient_problems` gives the reasons. Parameters in `frozen` get no gradient. With `sparse`, the graph has
    the further outputs that sparse gradients need. With `sizes`, the shapes in the result may be symbolic. `where`
    tells the place in the user's code that is being traced, for a module that only replays that code. An operator
    that lowtide lacks is refused, unless `may_call` allows a foreign call of it.
    """
    tensors, arguments = flatten((tuple(args), dict(kwargs or {})))
    input_names = [_input_name(module, path) for path in arguments.paths()]
    _check_tensors(module, dict(zip(input_names, tensors, strict=True)))
    with _without_mkldnn(), proper_parameters(module), sizes.capturing() if sizes else nullcontext():
        trace = trace_module(module, tensors, arguments, sizes, where)
        if gradients:
            trace.problems += trace.gradient_problems
        try:
            with internals.without_autocast():  # autocast's effect is already in the types of the trace
                return Assembly(module, trace, frozen, may_call).finish(input_names, sparse)
        finally:
            trace.release()


def _without_mkldnn() -> AbstractContextManager[None]:
    """With oneDNN, an LSTM is traced as one opaque kernel instead of products. A flag given as None is left alone."""
    return torch.backends.mkldnn.flags(enabled=False, deterministic=None, allow_tf32=None, fp32_precision=None)


def _input_name(module: nn.Module, path: tuple[Any, ...]) -> str:
    by_keyword, first, *rest = path
    if not by_keyword:
        kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        names = [p.name for p in inspect.signature(module.forward).parameters.values() if p.kind in kinds]
        first = names[first] if first < len(names) else f"input_{first}"
    return "_".join(map(str, [first, *rest]))


def _check_tensors(module: nn.Module, inputs: Mapping[str, Tensor]) -> None:
    if not isinstance(module, nn.Module):
        raise UsageError(f"expected an nn.Module, and got a {type(module).__name__}")
    for name, tensor in named_tensors(module).items():
        if nn.parameter.is_lazy(tensor):
            problem = f"'{name}' has no shape yet; call the module once on a small input"
            raise refusal(module, [(problem, Location(name.rpartition(".")[0]))])
    for name, tensor in inputs.items():
        if tensor.dtype not in ELEMENT_TYPES or tensor.layout != torch.strided or tensor.is_nested:
            raise refusal(module, [(f"the input '{name}' is complex, sparse, nested or quantised", Location())])

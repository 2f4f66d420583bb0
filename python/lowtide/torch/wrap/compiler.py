"""Puts TorchDynamo in front of a wrapped module.

Dynamo reads the Python code, guards all that it has read, repeats its side effects at each call, and hands over the
operators as FX graphs. Where it cannot follow the code, it ends a graph, lets Python run, and starts another.
"""

import functools
import os
import types
from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any

import torch
import torch.utils.checkpoint
from torch.fx import GraphModule

from lowtide.torch.capture.locations import Location, innermost_of_user
from lowtide.torch.capture.operators.recurrent import STAND_INS
from lowtide.torch.internals import dynamo

from .call import Border, current_call, running_call
from .nodes import constant_of
from .program import Program

_LAYERS = tuple(os.path.dirname(package.__file__) + os.sep for package in (torch.nn.modules, torch.ao))
_OPTIMISERS = os.path.dirname(torch.optim.__file__) + os.sep
_OWN = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep


def _entry(self: Any, method: Any, args: Any, kwargs: Any, loss: Any, target: Any) -> Any:
    result = self.forward(*args, **kwargs) if method is None else method(self, *args, **kwargs)
    return result if loss is None else loss(result, target)


def _is_entry(code: CodeType) -> bool:
    return code.co_filename == __file__ and code.co_name == _entry.__name__


def _graph_break_of(graph: GraphModule) -> Border | None:
    if not (found := dynamo.graph_break_of(graph)):
        return None
    reason = found[0].strip().partition("\n")[0]
    return Location("", *innermost_of_user(found[1])), f"TorchDynamo ends its graph: {reason}"


class _Policy:
    """There is one for all modules, so that those with the same code share Dynamo's work."""

    folders = (*_LAYERS, torch.utils.checkpoint.__file__)
    constant_of = staticmethod(constant_of)
    stand_ins: Mapping[object, Callable[..., Any]] = STAND_INS

    def compile_graph(self, graph: GraphModule, examples: object) -> Callable[..., Any]:
        graph_break = _graph_break_of(graph)
        code = dynamo.traced_code()
        asks_for_gradients = dynamo.has_traced_hooks() or not {"grad", "backward"}.isdisjoint(code.co_names)
        program = Program(graph, graph_break, _is_entry(code) and not graph_break, asks_for_gradients)
        return lambda *inputs: program(*inputs)

    def is_wanted(self, code: CodeType) -> bool | None:
        if code.co_filename.startswith(_OPTIMISERS) or (
            code.co_filename.startswith(_OWN) and code.co_filename != __file__
        ):
            return False
        # Dynamo would only trace PyTorch's own layers from within another function.
        return True if code.co_filename.startswith(_LAYERS) and "forward" in code.co_name else None

    def start(self, code: CodeType) -> bool:
        return current_call().recompiles.start(code)

    def note_failed_guard(self, code: CodeType, guard: str) -> None:
        current_call().recompiles.note_failed_guard(code, guard)

    def note_failure(self, code: CodeType, error: Exception) -> None:
        first_line = str(error).strip().partition("\n")[0]
        current_call().recompiles.failure = f"TorchDynamo cannot trace {code.co_name}(): {first_line}"


@functools.cache
def _decorator(global_hooks: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Dynamo keeps the graphs of different backends apart, which makes up for its lack of a guard on global hooks."""
    dynamo.bypass_checkpoints(lambda: running_call() is not None)
    return dynamo.dynamo_decorator(_Policy())


class Entry:
    """The function through which a module's calls enter Dynamo.

    Dynamo keeps its graphs on a function's code and in its globals. With copies of its own, they go with the module.
    """

    def __init__(self) -> None:
        self.code = _entry.__code__.replace()
        function = types.FunctionType(self.code, {"__name__": __name__, "__builtins__": __builtins__})
        self._compiled = functools.cache(lambda global_hooks: _decorator(global_hooks)(function))

    def run(self, *args: Any) -> Any:
        dynamo.forget_skip(torch.nn.Sequential.forward.__code__)
        return self._compiled(dynamo.global_hook_count())(*args)

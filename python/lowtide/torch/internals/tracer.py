"""Changes to TorchDynamo's tracer, which hold only while it compiles a function for lowtide.

Most keep a graph whole where Dynamo would end it. For a compiler that only costs time, but here it costs memory.
"""

import inspect
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import CodeType
from typing import Any
from unittest import mock

import numpy as np
import torch
import torch._dynamo
import torch.utils.checkpoint
from torch import Tensor

from . import without_error_logs
from .loops import resuming_loops
from .numpy_scalars import folded, keeping_numpy_scalars

ConstantOf = Callable[[torch.fx.Node], Tensor | None]
StandIns = Mapping[object, Callable[..., Any]]


@contextmanager
def _tracing_into(code: CodeType, folders: tuple[str, ...]) -> Iterator[None]:
    rules = torch._dynamo.trace_rules
    is_skipped, check_file = rules.check, rules.check_file

    def check(filename: str | None, *args: Any, **kwargs: Any) -> Any:
        is_wanted = filename is not None and filename.startswith(folders)
        return rules.SkipResult(False, "it holds layers") if is_wanted else check_file(filename, *args, **kwargs)

    with (
        mock.patch.object(rules, "check", lambda target, *a, **k: target is not code and is_skipped(target, *a, **k)),
        mock.patch.object(rules, "check_file", check),
    ):
        yield


def _folding_constants(constant_of: ConstantOf) -> AbstractContextManager[object]:
    """Dynamo would end the graph at `item` and `tolist`, even for a tensor that is only made of constants."""
    variables = torch._dynamo.variables
    call_method = variables.TensorVariable.call_method

    def folding(variable: Any, tracer: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        if name in ("item", "tolist") and (tensor := constant_of(variable.as_proxy().node)) is not None:
            return variables.VariableTracker.build(tracer, getattr(tensor, name)())
        return call_method(variable, tracer, name, *args, **kwargs)

    return mock.patch.object(variables.TensorVariable, "call_method", folding)


def _folding_numpy() -> AbstractContextManager[object]:
    """Dynamo would make a tensor of `np.prod(shape)`, and end the graph where the code needs it as a number."""
    variables = torch._dynamo.variables
    call_function = variables.NumpyVariable.call_function

    def folding(variable: Any, tracer: Any, args: Any, kwargs: Any) -> Any:
        is_random = isinstance(getattr(variable.value, "__self__", None), np.random.RandomState)
        if args and not is_random and (scalar := folded(variable.value, args, kwargs)):
            return scalar
        return call_function(variable, tracer, args, kwargs)

    return mock.patch.object(variables.NumpyVariable, "call_function", folding)


def _standing_in(stand_ins: StandIns) -> AbstractContextManager[object]:
    """Dynamo finds a node's example by running it on fake tensors. The graph keeps the function itself.

    Unpacking sequences reads their lengths. Dynamo would give up the whole function there, with its recurrent layer.
    """
    run_node = torch._dynamo.utils.run_node

    def run(tracer: Any, node: torch.fx.Node, args: Any, kwargs: Any, module: Any) -> Any:
        if node.target is torch._pad_packed_sequence:
            raise torch._subclasses.DynamicOutputShapeException(torch.ops.aten._pad_packed_sequence.default)
        if node.op == "call_function" and node.target in stand_ins:
            return stand_ins[node.target](*args, **kwargs)
        return run_node(tracer, node, args, kwargs, module)

    return mock.patch.object(torch._dynamo.utils, "run_node", run)


def without_checkpoint_options(kwargs: dict[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(torch.utils.checkpoint.checkpoint).parameters.values()
    own = {"preserve_rng_state", *(each.name for each in parameters if each.kind is each.KEYWORD_ONLY)}
    return {name: value for name, value in kwargs.items() if name not in own}


def _inlining_checkpoints() -> AbstractContextManager[object]:
    """The planner decides what to recompute, so a checkpoint is only a call of its function."""

    def call(variable: Any, tracer: Any, args: Any, kwargs: Any) -> Any:
        return args[0].call_function(tracer, list(args[1:]), without_checkpoint_options(kwargs))

    return mock.patch.object(
        torch._dynamo.variables.higher_order_ops.CheckpointHigherOrderVariable, "call_function", call
    )


def _answering_jit_isinstance() -> AbstractContextManager[object]:
    """For a plain class, `torch.jit.isinstance` is Python's own."""
    variables = torch._dynamo.variables
    call_function = variables.SkipFunctionVariable.call_function

    def call(variable: Any, tracer: Any, args: Any, kwargs: Any) -> Any:
        asks_for_class = (
            len(args) == 2 and args[1].is_python_constant() and isinstance(args[1].as_python_constant(), type)
        )
        if variable.value is torch.jit.isinstance and asks_for_class:
            return variables.BuiltinVariable(isinstance).call_function(tracer, args, kwargs)
        return call_function(variable, tracer, args, kwargs)

    return mock.patch.object(variables.SkipFunctionVariable, "call_function", call)


def _without_baked_generators() -> AbstractContextManager[object]:
    """Dynamo would keep the state that a `random.Random` has now, and draw the same numbers in every call."""
    generator_class = torch._dynamo.variables.RandomVariable
    return mock.patch.object(generator_class, "is_supported_random_obj", staticmethod(lambda _: False))


@contextmanager
def _quiet_dynamo() -> Iterator[None]:
    """Hides Dynamo's advice on graph breaks, which are no fault here."""
    logger = logging.getLogger("torch._dynamo")
    with warnings.catch_warnings(), without_error_logs(), ExitStack() as stack:
        warnings.filterwarnings("ignore", module=r"torch\._(dynamo|subclasses)|torchvision\._meta")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL if logger.getEffectiveLevel() == logging.WARNING else logger.level)
        yield


@contextmanager
def adjusted(code: CodeType, folders: tuple[str, ...], constant_of: ConstantOf, stand_ins: StandIns) -> Iterator[None]:
    """For the compilation of one function. dynamo.FramePolicy describes the other arguments."""
    with (
        resuming_loops(),
        _tracing_into(code, folders),
        _folding_constants(constant_of),
        _folding_numpy(),
        keeping_numpy_scalars(),
        _standing_in(stand_ins),
        _inlining_checkpoints(),
        _answering_jit_isinstance(),
        _without_baked_generators(),
        _quiet_dynamo(),
    ):
        yield

"""Changes to TorchDynamo's tracer, which hold only while it compiles a function for lowtide.

Most keep a graph whole where Dynamo would end it. For a compiler that only costs time, but here it costs memory.
"""

import inspect
import itertools
import logging
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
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

ConstantOf = Callable[[torch.fx.Node], Tensor | None]

_LONGEST_RESUMED_LOOP = 256  # each resumed iteration deepens Python's stack


def _is_lazy_iterator(value: Any) -> bool:
    """Whether it is an iterator over containers that a resumed function could not take over as it is."""
    kind = type(value).__name__
    is_enumerate = kind == "LocalGeneratorObjectVariable" and value.get_code().co_name == "enumerate"
    return is_enumerate or kind in ("ZipVariable", "DictKeysIterator", "DictValuesIterator", "DictItemsIterator")


def _remaining_iterations(value: Any) -> int | None:
    kind = type(value).__name__
    if kind in ("ListIteratorVariable", "TupleIteratorVariable"):
        return len(value.items) - value.index
    return value.len if kind == "RangeIteratorVariable" else 0 if _is_lazy_iterator(value) else None


def _unpacked(iterator: Any, tracer: Any) -> Any:
    """An iterator over a list of the remaining items."""
    errors, variables, items = torch._dynamo.exc, torch._dynamo.variables, list[Any]()
    try:
        while len(items) < _LONGEST_RESUMED_LOOP:
            items.append(iterator.next_variable(tracer))
    except errors.ObservedUserStopIteration:
        errors.handle_observed_exception(tracer)
        return variables.ListIteratorVariable(items, mutation_type=variables.base.ValueMutationNew())
    raise errors.SkipFrame("the loop is too long to resume")


def _names_in(instructions: Sequence[Any]) -> set[str]:
    """The variables and attributes whose values the code uses. Of `self.layers.items()`, that is `layers`."""
    loads = ("LOAD_FAST", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD")
    names = set()
    for instruction, following in itertools.pairwise(instructions):
        is_owner = following.opname == "LOAD_ATTR" and not hasattr(dict, following.argval)
        if instruction.opname.startswith(loads) and not (is_owner and not hasattr(list, following.argval)):
            names.update(instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval])
    return names


def _uses_what_it_iterates(instructions: Sequence[Any], head: Any) -> bool:
    """A resumed loop goes through a copy of the remaining items, and would miss a change to the container."""
    start = next(index for index, instruction in enumerate(instructions) if instruction is head)
    end = max(index for index, instruction in enumerate(instructions) if instruction.target is head)
    earlier = reversed(instructions[:start])
    header = [*itertools.takewhile(lambda i: (i.starts_line or 0) >= (head.starts_line or 0), earlier)][::-1]
    is_range = next((i.argval for i in header if i.opname.startswith("LOAD")), None) == "range"
    return not is_range and not _names_in([*header, head]).isdisjoint(_names_in(instructions[start : end + 1]))


def _can_resume_loops(tracer: Any) -> bool:
    """Whether all loops around the present instruction are `for` loops, with few iterations left."""
    here, later = tracer.current_instruction.offset, tracer.instructions[tracer.instruction_pointer :]
    heads = {id(i.target): i.target for i in later if i.target is not None and i.target.offset <= here}
    counts = [count + 1 for count in map(_remaining_iterations, tracer.stack) if count is not None]
    are_for_loops = len(counts) == len(heads) and all(head.opname == "FOR_ITER" for head in heads.values())
    if not are_for_loops or math.prod(counts) > _LONGEST_RESUMED_LOOP:
        return False
    return not any(_uses_what_it_iterates(tracer.instructions, head) for head in heads.values())


@contextmanager
def _resuming_loops() -> Iterator[None]:
    """At a graph break in a loop Dynamo gives up the function, so that no two layers of a sequence share a graph."""
    tracer_class = torch._dynamo.symbolic_convert.InstructionTranslatorBase
    graph_class = torch._dynamo.output_graph.OutputGraph
    is_in_loop, end_graph = tracer_class.maybe_has_backedge, graph_class.compile_subgraph

    def end_with_unpacked_iterators(graph: Any, tracer: Any, *args: Any, **kwargs: Any) -> Any:
        named = tracer.symbolic_locals.values()  # the code may go on to use an iterator that has a name
        is_breaking = tracer.instruction_pointer is not None
        if is_breaking and is_in_loop(tracer) and all(_remaining_iterations(value) is None for value in named):
            tracer.stack[:] = [_unpacked(x, tracer) if _is_lazy_iterator(x) else x for x in tracer.stack]
        return end_graph(graph, tracer, *args, **kwargs)

    with (
        mock.patch.object(tracer_class, "maybe_has_backedge", lambda t: is_in_loop(t) and not _can_resume_loops(t)),
        mock.patch.object(graph_class, "compile_subgraph", end_with_unpacked_iterators),
    ):
        yield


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
        if args and not is_random and all(given.is_python_constant() for given in (*args, *kwargs.values())):
            named = {name: given.as_python_constant() for name, given in kwargs.items()}
            result = variable.value(*(given.as_python_constant() for given in args), **named)
            if isinstance(result, np.float64 | np.int64):
                return variables.ConstantVariable.create(result.item())
        return call_function(variable, tracer, args, kwargs)

    return mock.patch.object(variables.NumpyVariable, "call_function", folding)


def without_checkpoint_options(kwargs: dict[str, Any]) -> dict[str, Any]:
    own = inspect.signature(torch.utils.checkpoint.checkpoint).parameters.keys() | {"preserve_rng_state"}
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
def adjusted(code: CodeType, folders: tuple[str, ...], constant_of: ConstantOf) -> Iterator[None]:
    """For the compilation of one function. dynamo.FramePolicy describes the other arguments."""
    with (
        _resuming_loops(),
        _tracing_into(code, folders),
        _folding_constants(constant_of),
        _folding_numpy(),
        _inlining_checkpoints(),
        _answering_jit_isinstance(),
        _without_baked_generators(),
        _quiet_dynamo(),
    ):
        yield

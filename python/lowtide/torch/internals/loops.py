"""Lets TorchDynamo go on with a `for` loop behind a graph break."""

import functools
import itertools
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from types import CodeType
from typing import Any
from unittest import mock

import torch
import torch._dynamo
from torch import Tensor, nn

_POLYFILLS = os.path.join(os.path.dirname(torch._dynamo.__file__), "polyfills", "")  # Dynamo's own `enumerate` is there
_FIXED = (nn.Module, Tensor, tuple, range, str, int, float, type(None))  # a loop does not change their items
_RESUMED = "__"  # the start of the names under which a resumed function gets its stack
_LONGEST_RESUMED_LOOP = 256  # each resumed iteration deepens Python's stack


def _is_builtin(code: CodeType) -> bool:
    return code.co_filename.startswith(_POLYFILLS)


def _is_lazy_iterator(value: Any) -> bool:
    """Whether it is an iterator over containers that a resumed function could not take over as it is."""
    kind = type(value).__name__
    is_builtin = kind == "LocalGeneratorObjectVariable" and _is_builtin(value.get_code())
    return is_builtin or kind in ("ZipVariable", "DictKeysIterator", "DictValuesIterator", "DictItemsIterator")


def _remaining_iterations(value: Any) -> int | None:
    kind = type(value).__name__
    if kind in ("ListIteratorVariable", "TupleIteratorVariable"):
        return len(value.items) - value.index
    return value.len if kind == "RangeIteratorVariable" else 0 if _is_lazy_iterator(value) else None


def _unpacked(iterator: Any, tracer: Any) -> Any:
    """An iterator over a list of the remaining items."""
    errors, variables, items = torch._dynamo.exc, torch._dynamo.variables, list[Any]()
    tracer_class = torch._dynamo.symbolic_convert.InstructionTranslatorBase
    step = tracer_class.step

    def step_in_builtin(inner: Any) -> Any:
        if not _is_builtin(inner.f_code):
            raise errors.SkipFrame("a generator would run ahead of the loop")
        return step(inner)

    try:
        with mock.patch.object(tracer_class, "step", step_in_builtin):
            while len(items) < _LONGEST_RESUMED_LOOP:
                items.append(iterator.next_variable(tracer))
    except errors.ObservedUserStopIteration:
        errors.handle_observed_exception(tracer)
        return variables.ListIteratorVariable(items, mutation_type=variables.base.ValueMutationNew())
    raise errors.SkipFrame("the loop is too long to resume")


def _expressions_in(instructions: Sequence[Any]) -> list[list[str]]:
    """Each variable that the code reads, with the attributes that it reads of it, as in ["self", "layers"]."""
    found, is_open = list[list[str]](), False
    for instruction in instructions:
        is_variable = instruction.opname.startswith(("LOAD_FAST", "LOAD_DEREF"))
        is_open = is_variable or (is_open and instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"))
        if is_variable:
            found += [
                [name]
                for name in (instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval])
            ]
        elif is_open:
            found[-1].append(instruction.argval)
    return found


def _may_change(variable: Any, attributes: Sequence[str], used: Sequence[Any]) -> bool:
    """Whether a loop's body, which reads the `used` variables, could change this part of what it iterates over."""
    if isinstance(value := vars(variable).get("value"), nn.Module):
        with suppress(AttributeError):
            value = functools.reduce(getattr, attributes, value)
            return not isinstance(getattr(value, "__self__", value), _FIXED)
        return True
    with suppress(NotImplementedError):
        if issubclass(variable.python_type(), list | dict):
            return any(variable is other for other in used)
        return not issubclass(variable.python_type(), _FIXED)
    return True


def _may_change_its_container(tracer: Any, head: Any) -> bool:
    """A resumed loop goes through a copy of the remaining items, and would miss a change to the container."""
    instructions, variables = tracer.instructions, tracer.symbolic_locals
    start = next(index for index, instruction in enumerate(instructions) if instruction is head)
    end = max(index for index, instruction in enumerate(instructions) if instruction.target is head)
    earlier = reversed(instructions[:start])
    header = [*itertools.takewhile(lambda i: (i.starts_line or 0) >= (head.starts_line or 0), earlier)][::-1]
    if next((i.argval for i in header if i.opname.startswith("LOAD")), None) == "range":
        return False

    def value_of(name: str) -> Any:
        variable = variables[name].realize()
        is_cell = type(variable).__name__ == "CellVariable"
        return tracer.output.side_effects.load_cell(variable).realize() if is_cell else variable

    used = [value_of(name) for name, *_ in _expressions_in(instructions[start:end]) if name in variables]
    iterated = [
        (name, rest) for name, *rest in _expressions_in(header) if name in variables and not name.startswith(_RESUMED)
    ]
    return any(_may_change(value_of(name), rest, used) for name, rest in iterated)


def _can_resume_loops(tracer: Any) -> bool:
    """Whether all loops around the present instruction are `for` loops, with few iterations left."""
    here, later = tracer.current_instruction.offset, tracer.instructions[tracer.instruction_pointer :]
    heads = {id(i.target): i.target for i in later if i.target is not None and i.target.offset <= here}
    counts = [count + 1 for count in map(_remaining_iterations, tracer.stack) if count is not None]
    are_for_loops = len(counts) == len(heads) and all(head.opname == "FOR_ITER" for head in heads.values())
    if not are_for_loops or math.prod(counts) > _LONGEST_RESUMED_LOOP:
        return False
    return not any(_may_change_its_container(tracer, head) for head in heads.values())


@contextmanager
def resuming_loops() -> Iterator[None]:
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

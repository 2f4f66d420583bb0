"""Lets TorchDynamo go on with a `for` loop behind a graph break."""

import itertools
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import CodeType
from typing import Any
from unittest import mock

import torch
import torch._dynamo

_POLYFILLS = os.path.join(os.path.dirname(torch._dynamo.__file__), "polyfills", "")  # Dynamo's own `enumerate` is there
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


def _names_in(instructions: Sequence[Any]) -> set[str]:
    """The variables and attributes whose values the code uses. Of `self.layers.items()`, that is `layers`."""
    loads = ("LOAD_FAST", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD")
    names = set[str]()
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

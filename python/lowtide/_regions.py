"""Narrows a run to a box of its outputs, and finds the boxes of the inputs that such a run reads."""

import contextlib
import ctypes
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np

from ._bindings import Binding, Input, Run, check_names
from ._blocks import Box, Shape
from ._native import DTYPES, call, lib, lt_region, text
from .errors import UsageError

Index: TypeAlias = slice | tuple[slice | EllipsisType, ...]


@dataclass(frozen=True)
class Trace:
    """The result of `Session.trace`.

    Attributes:
        shapes, dtypes: Those of each output, or of its region.
        fields: For each input, the box that a run reads, as a slice for each axis.
        barrier: None, or the name of a layer that needs all of a large tensor for a small result, as a norm does.
    """

    shapes: dict[str, Shape]
    dtypes: dict[str, np.dtype[Any]]
    fields: dict[str, Box]
    barrier: str | None


def traced(session: ctypes.c_void_p, inputs: Sequence[Input], outputs: Mapping[str, Binding]) -> Trace:
    """The inputs and outputs must be bound."""
    boxes, barrier = (lt_region * (lib.lt_session_input_count(session) + 1))(), ctypes.c_char_p()
    call(lib.lt_session_trace, session, boxes, barrier)
    results = {name: lib.lt_session_result(session, each.port.index).contents for name, each in outputs.items()}
    fields = {each.port.name: boxes[each.port.index] for each in inputs}
    return Trace(
        {name: result.shape.as_tuple() for name, result in results.items()},
        {name: np.dtype(DTYPES[result.dtype]) for name, result in results.items()},
        {name: tuple(map(slice, box.lo[: box.rank], box.hi[: box.rank])) for name, box in fields.items()},
        text(barrier.value) if barrier.value is not None else None,
    )


def _region(name: str, index: object, shape: Shape) -> lt_region:
    """Resolves slices as NumPy does: they count from the end if negative, and are cut down to the shape."""
    parts = list(index) if isinstance(index, tuple) else [index]
    gaps = [place for place, part in enumerate(parts) if part is Ellipsis]
    slices = [part for part in parts if isinstance(part, slice) and part.step in (None, 1)]
    if len(gaps) > 1 or len(slices) + len(gaps) < len(parts):
        raise UsageError(f"a region is made of slices without steps, such as np.s_[:, :, 10:20]; not {index!r}")
    if len(slices) > len(shape):
        raise UsageError(f"the region has {len(slices)} axes, but output {name!r} has the shape {shape}")
    gap = gaps[0] if gaps else len(slices)
    slices[gap:gap] = [slice(None)] * (len(shape) - len(slices))
    try:
        spans = [range(size)[part] for part, size in zip(slices, shape, strict=True)]
    except TypeError:
        raise UsageError(f"a region's slices have whole numbers; not {index!r}") from None
    return lt_region(len(shape), tuple(span.start for span in spans), tuple(span.start + len(span) for span in spans))


@contextlib.contextmanager
def narrowed(
    run: Run, inputs: Sequence[Input], outputs: Mapping[str, Binding], region: Index | Mapping[str, Index] | None
) -> Iterator[None]:
    """Sets the regions of outputs that are bound, and binds the inputs anew for their fields."""
    if region is None:
        yield
        return
    regions = region if isinstance(region, Mapping) else dict.fromkeys(outputs, region)
    check_names("requested output", regions, {name: each.port for name, each in outputs.items()})
    shapes = traced(run.session, inputs, outputs).shapes
    try:
        for name, index in regions.items():
            call(lib.lt_set_output_region, run.session, outputs[name].port.index, _region(name, index, shapes[name]))
        fields = traced(run.session, inputs, outputs).fields
        for each in inputs:
            each.bind(run, fields[each.port.name] if regions else None)
        yield
    finally:
        for name in regions:
            call(lib.lt_set_output_region, run.session, outputs[name].port.index, None)

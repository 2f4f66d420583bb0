"""Spreads one exact result over Dask's workers. Each task computes a chunk of an output from that chunk's own field."""

import bisect
import functools
import itertools
import math
import pickle
import threading
import uuid
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray

from ._blocks import Box, Shape
from ._values import unmasked
from .errors import DataError, UsageError
from .session import Session

# An input's shape and type, and the box of each chunk that a task gets of it.
_Layout: TypeAlias = tuple[Shape, np.dtype[Any], list[Box]]

_unpickling = threading.Lock()

# Two sessions pickle alike if they have one path, but its file may have been replaced in between.
_tokens: weakref.WeakKeyDictionary[Session, str] = weakref.WeakKeyDictionary()


@functools.lru_cache(maxsize=1)
def _unpickled(session: bytes) -> Session:
    """A process has one session, and so one budget, however many of its threads take tasks."""
    return pickle.loads(session)[0]


def _overlap(a: Box, b: Box) -> Box:
    return tuple(slice(max(p.start, q.start), min(p.stop, q.stop)) for p, q in zip(a, b, strict=True))


def _within(box: Box, outer: Box) -> Box:
    return tuple(slice(p.start - q.start, p.stop - q.start) for p, q in zip(box, outer, strict=True))


class _Mosaic:
    """Stands for a whole input, of which it holds only the chunks under one task's field. The rest reads as zeros."""

    def __init__(self, layout: _Layout, chunks: Sequence[Any]) -> None:
        self.shape, self.dtype, boxes = layout
        self._pieces = list(zip(boxes, chunks, strict=True))

    def __getitem__(self, box: Box) -> NDArray[Any]:
        values: NDArray[Any] = np.zeros([axis.stop - axis.start for axis in box], self.dtype)
        for held, chunk in self._pieces:
            common = _overlap(box, held)
            if all(axis.start < axis.stop for axis in common):
                values[_within(common, box)] = unmasked("a chunk", chunk)[_within(common, held)]
        return values


def _compute(output: str, box: Box, layouts: Mapping[str, _Layout], session: bytes, *chunks: Sequence[Any]) -> Any:
    with _unpickling:
        opened = _unpickled(session)
    feed = {name: _Mosaic(layout, held) for (name, layout), held in zip(layouts.items(), chunks, strict=True)}
    return opened.run([output], feed, region=box)[0]


def _edges(chunks: Sequence[Sequence[int]]) -> list[list[int]]:
    return [[0, *itertools.accumulate(sizes)] for sizes in chunks]


def _box_of(edges: Sequence[Sequence[int]], block: Sequence[int]) -> Box:
    return tuple(slice(along[index], along[index + 1]) for along, index in zip(edges, block, strict=True))


def _blocks_under(edges: Sequence[Sequence[int]], box: Box) -> list[tuple[int, ...]]:
    ranges = [
        range(
            bisect.bisect_right(along, axis.start) - 1, bisect.bisect_left(along, axis.stop) * (axis.start < axis.stop)
        )
        for along, axis in zip(edges, box, strict=True)
    ]
    return list(itertools.product(*ranges))


def _refuse_barriers(session: Session, output: str, shapes: Mapping[str, Shape], edges: list[list[int]]) -> None:
    """Refuses chunks along an axis whose first and last would both read all that the whole output does."""
    everything = session.trace([output], shapes).fields
    for axis, along in enumerate(edges):
        strips = [(*[slice(None)] * axis, slice(lo, hi)) for lo, hi in (along[:2], along[-2:]) if len(along) > 2]
        traces = [session.trace([output], shapes, region=strip) for strip in strips]
        if traces and all(trace.fields == everything and trace.barrier for trace in traces):
            raise DataError(
                f"every chunk along axis {axis} of output {output!r} would read and compute everything, since node "
                f"{traces[0].barrier!r} needs all of its input; keep that axis in one chunk, or use sliding windows"
            )


def _lazy_output(
    session: Session, pickled: bytes, output: str, arrays: Mapping[str, da.Array], chunks: Any
) -> da.Array:
    shapes = {name: array.shape for name, array in arrays.items()}
    whole, name = session.trace([output], shapes), f"lowtide-{uuid.uuid4().hex}"
    shape, dtype = whole.shapes[output], whole.dtypes[output]
    try:
        sizes = normalize_chunks(chunks, shape, dtype=dtype)
    except (TypeError, ValueError) as error:
        raise UsageError(f"the chunks {chunks!r} do not suit output {output!r} of the shape {shape}: {error}") from None
    edges, input_edges = _edges(sizes), {key: _edges(array.chunks) for key, array in arrays.items()}
    _refuse_barriers(session, output, shapes, edges)
    tasks: dict[Any, Any] = {f"session-{name}": pickled}
    for block in itertools.product(*(range(len(along)) for along in sizes)):
        box = _box_of(edges, block)
        fields = session.trace([output], shapes, region=box).fields
        read = {key: _blocks_under(input_edges[key], fields[key]) for key in arrays}
        layouts = {
            key: (array.shape, array.dtype, [_box_of(input_edges[key], each) for each in read[key]])
            for key, array in arrays.items()
        }
        keys = ([(array.name, *each) for each in read[key]] for key, array in arrays.items())
        tasks[(name, *block)] = (functools.partial(_compute, output, box, layouts), f"session-{name}", *keys)
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=list(arrays.values()))
    return da.Array(graph, name, sizes, meta=np.empty((0,) * len(shape), dtype))


def run(
    session: Session, input_feed: Mapping[str, Any], chunks: Any, output_names: Sequence[str] | None = None
) -> list[da.Array]:
    """Returns a lazy array for each output, whose values are those of `session.run`.

    Each worker process opens the session once, with its budget. A model's file must have the same path there; a session
    that was made from bytes takes those along.

    Args:
        input_feed: A Dask array for each input, or whatever `dask.array.asarray` takes.
        chunks: Those of the outputs, in any form that Dask takes for an array; or a dict by name.
        output_names: By default, all.
    """
    if isinstance(output_names, str):
        raise UsageError(f"output_names is a list or None; write [{output_names!r}]")
    arrays = {name: da.asarray(given) for name, given in input_feed.items()}
    if missing := [each.name for each in session.get_inputs() if each.name not in arrays]:
        raise UsageError(f"no data is given for input {', '.join(map(repr, missing))}")
    if unknown := [name for name, array in arrays.items() if math.isnan(array.size)]:
        raise UsageError(f"input {unknown[0]!r} has chunks of unknown sizes; call compute_chunk_sizes() on it")
    names = output_names or [each.name for each in session.get_outputs()]
    pickled = pickle.dumps((session, _tokens.setdefault(session, uuid.uuid4().hex)))
    by_name = isinstance(chunks, Mapping) and all(isinstance(key, str) for key in chunks)
    return [_lazy_output(session, pickled, name, arrays, chunks.get(name, -1) if by_name else chunks) for name in names]

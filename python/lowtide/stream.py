"""Feeds a model its frames as they arrive, and returns each frame of the outputs as soon as it is complete."""

import contextlib
import ctypes
import numbers
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._bindings import Input, Port, Run, check_names, memory_view
from ._callbacks import Callbacks
from ._model import Handle
from ._native import DTYPES, NOT_STREAMED, call, lib, lt_shape, lt_stream_input, lt_stream_options
from ._processing import ByName
from ._values import converted, unmasked
from .errors import DataError, UsageError


def _time_first(axis: int, rank: int) -> tuple[int, ...]:
    """The order of axes in which the library takes and gives frames."""
    return (axis, *range(axis), *range(axis + 1, rank))


@dataclass(frozen=True)
class _Streamed:
    """An input whose frames are pushed."""

    port: Port
    shape: tuple[int, ...]
    axis: int
    dtype: np.dtype[Any]

    def frames(self, given: object) -> NDArray[Any]:
        """The array with its frames one after another."""
        name, axis = f"input {self.port.name!r}", self.axis
        array = unmasked(name, given)
        if (
            array.ndim != len(self.shape)
            or (*array.shape[:axis], self.shape[axis], *array.shape[axis + 1 :]) != self.shape
        ):
            raise DataError(f"{name} has the shape {array.shape}, but only axis {axis} may differ from {self.shape}")
        if array.dtype.kind not in "biuf":
            raise DataError(f"{name} must hold real numbers or booleans, not {array.dtype}")
        return np.ascontiguousarray(converted(name, array, self.dtype).transpose(_time_first(axis, array.ndim)))


def _streamed(port: Port, shape: object, axis: object, dtype: DTypeLike | None) -> _Streamed:
    name = f"input {port.name!r}"
    if not isinstance(shape, tuple | list) or not all(
        isinstance(n, numbers.Integral) and 0 < int(n) < 2**63 for n in shape
    ):
        raise UsageError(f"{name} needs the shape of its largest push, as a tuple of positive sizes")
    if not isinstance(axis, numbers.Integral) or not -len(shape) <= int(axis) < len(shape):
        raise UsageError(f"{name} has the shape {tuple(shape)}, and no axis {axis!r} to stream along")
    chosen = np.dtype(dtype if dtype is not None else "float32" if port.dtype == "bfloat16" else port.dtype)
    if chosen.name not in DTYPES:
        raise UsageError(f"{name} must hold real numbers or booleans, not {chosen}")
    return _Streamed(port, tuple(map(int, shape)), int(axis) % len(shape), np.dtype(chosen.name))


def _for_input(setting: Any, name: str) -> Any:
    return setting.get(name) if isinstance(setting, Mapping) else setting


class Request:
    """The checked arguments of `Session.stream`."""

    def __init__(
        self,
        inputs: Mapping[str, Port],
        outputs: Mapping[str, Port],
        shapes: Mapping[str, Sequence[int]],
        axis: ByName[int],
        dtype: ByName[DTypeLike],
        fixed: Mapping[str, Any],
        output_names: Sequence[str],
        recordings: int,
    ) -> None:
        by_name = [setting for setting in (axis, dtype) if isinstance(setting, Mapping)]
        check_names("input", [name for names in (shapes, fixed, *by_name) for name in names], inputs)
        check_names("output", output_names, outputs)
        if wrong := [name for name in inputs if (name in shapes) == (name in fixed)]:
            raise UsageError(f"input {wrong[0]!r} needs either the shape of its largest push, or an array in `fixed`")
        if not isinstance(recordings, int | np.integer) or not 0 < int(recordings) < 2**63:
            raise UsageError(f"recordings is a positive number, not {recordings!r}")
        self.streamed = {
            name: _streamed(inputs[name], shape, _for_input(axis, name), _for_input(dtype, name))
            for name, shape in shapes.items()
        }
        # Every chunk reads these again, so the stream has its own copies.
        copies = {name: unmasked(f"input {name!r}", given) for name, given in fixed.items()}
        self._fixed = [
            Input(inputs[name], np.array(array, array.dtype.newbyteorder("="), order="C"))
            for name, array in copies.items()
        ]
        self.outputs = [outputs[name].index for name in output_names]
        self._recordings = recordings

    def bind(self, session: ctypes.c_void_p) -> lt_stream_options:
        """Binds the fixed inputs, and returns the options for all else."""
        for given in self._fixed:
            given.bind(Run(session, Callbacks()))
        inputs = [lt_stream_input(NOT_STREAMED) for _ in range(lib.lt_session_input_count(session))]
        for each in self.streamed.values():
            inputs[each.port.index] = lt_stream_input(each.axis, DTYPES.index(each.dtype.name), lt_shape.of(each.shape))
        dropped = [index not in self.outputs for index in range(lib.lt_session_output_count(session))]
        return lt_stream_options(
            inputs=(lt_stream_input * len(inputs))(*inputs),
            dropped=(ctypes.c_bool * len(dropped))(*dropped),
            recordings=self._recordings,
        )


class _Result:
    """Copies an output's latest frames out of the library."""

    def __init__(self, frames: Any) -> None:
        self._frames, self.axis = frames, frames.axis
        shape = frames.shape.as_tuple()
        self._frame_shape = shape[: self.axis] + shape[self.axis + 1 :]
        self._dtype = np.dtype(DTYPES[frames.dtype])
        self._order = tuple(map(int, np.argsort(_time_first(self.axis, len(shape)))))

    def take(self) -> NDArray[Any]:
        shape = (self._frames.shape.dims[self.axis], *self._frame_shape)
        frames = (
            memory_view(self._frames.data, shape, self._dtype) if self._frames.bytes else np.empty(shape, self._dtype)
        )
        return frames.transpose(self._order).copy()


def _close(stream: ctypes.c_void_p, process: int, *_in_use: object) -> None:
    if os.getpid() == process:
        lib.lt_stream_close(stream)


class Stream:
    """A live stream, which `Session.stream` opens. Threads may share it, and take turns.

    Attributes:
        delay: How many frames of the first streamed input an output may lag behind.
        planned_bytes: What the stream takes of its session's budget.
        host_bytes: With a GPU, what it takes of the host's.
        output_axes: The time axis of each output that `push` and `flush` return.
    """

    def __init__(self, handle: Handle, request: Request, give_back: Callable[["Stream", Handle], None]) -> None:
        self._pointer, self._process = ctypes.c_void_p(), os.getpid()
        call(lib.lt_stream_open, handle.pointer, request.bind(handle.pointer), self._pointer, session=handle.pointer)
        self._finalize = weakref.finalize(self, _close, self._pointer, self._process, handle, request)
        self._finalize.atexit = False  # a daemon thread may still be pushing at exit
        self._handle: Handle | None = handle
        self._streamed, self._give_back, self._lock = request.streamed, give_back, threading.RLock()
        count = lib.lt_session_input_count(handle.pointer)
        self._data, self._counts = (ctypes.c_void_p * count)(), (ctypes.c_int64 * count)()
        self._results = [_Result(lib.lt_stream_result(self._pointer, index).contents) for index in request.outputs]
        summary = lib.lt_session_summary(handle.pointer).contents
        self.delay: int = summary.delay_frames
        self.planned_bytes: int = summary.planned_bytes
        self.host_bytes: int = summary.host_bytes
        self.output_axes: list[int] = [result.axis for result in self._results]

    def push(self, input_feed: Mapping[str, Any], recording: int = 0) -> list[NDArray[Any]]:
        """Appends frames, and returns for each output all that have become complete. There may be none."""
        if not isinstance(input_feed, Mapping) or input_feed.keys() != self._streamed.keys():
            raise UsageError(f"a push is a dict with frames for {', '.join(map(repr, self._streamed))}")
        arrays = [(each.port.index, each.frames(input_feed[name])) for name, each in self._streamed.items()]
        with self._open(recording):
            for index, array in arrays:
                self._data[index], self._counts[index] = array.ctypes.data, len(array)
            call(lib.lt_stream_push, self._pointer, recording, self._data, self._counts)
            return [result.take() for result in self._results]

    def flush(self, recording: int = 0) -> list[NDArray[Any]]:
        """Ends the recording, and returns its remaining frames. The next push begins a new one."""
        done, parts = ctypes.c_bool(), []
        with self._open(recording):
            while not done:
                call(lib.lt_stream_flush, self._pointer, recording, done)
                parts.append([result.take() for result in self._results])
        return [
            np.concatenate(each, axis) for each, axis in zip(zip(*parts, strict=True), self.output_axes, strict=True)
        ]

    def reset(self, recording: int = 0) -> None:
        """Forgets the recording, so that the next push begins a new one."""
        with self._open(recording):
            call(lib.lt_stream_reset, self._pointer, recording)

    def close(self) -> None:
        """Gives the stream's memory back to its session. Frames that have not been flushed are lost."""
        if os.getpid() != self._process:
            return
        with self._lock:
            handle, self._handle = self._handle, None
            self._finalize()
        if handle:
            self._give_back(self, handle)

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextlib.contextmanager
    def _open(self, recording: object) -> Iterator[None]:
        if not isinstance(recording, int | np.integer) or not 0 <= int(recording) < 2**63:
            raise UsageError(f"a recording is a number from 0 on, not {recording!r}")
        if os.getpid() != self._process:
            raise UsageError("a stream cannot be used in a forked child; open another there")
        with self._lock:
            if self._handle is None:
                raise UsageError("the stream is closed")
            yield

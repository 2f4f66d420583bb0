"""Repeats a tiny run, for which checking and binding the arrays would take longer than the model does."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._bindings import Binding, Input
from ._native import DTYPES, Status, call, lib, lt_error, lt_shape

# Copying this much in and out costs less than binding it.
_MOST_BYTES = 2**16
# So short a run needs no way to be interrupted. The estimate of a model with branches is for all of them together, with
# the packing of their weights, and so can be a hundred times what a repeated run takes.
_MOST_SECONDS = 0.1


class Repeat:
    """Buffers of the latest run's types and shapes, which stay bound for as long as the calls stay the same."""

    def __init__(
        self,
        session: ctypes.c_void_p,
        inputs: Sequence[Input],
        output_names: Sequence[str] | None,
        outputs: Sequence[Binding],
    ) -> None:
        self._session, self._names = session, output_names if output_names is None else list(output_names)
        self._indices = [each.port.index for each in inputs], [each.port.index for each in outputs]
        self._inputs: dict[str, NDArray[Any]] = {each.port.name: np.empty_like(each.value) for each in inputs}
        self._outputs: list[NDArray[Any]] = [np.empty_like(each.value) for each in outputs]
        self._error = lt_error()
        self.ran_in_vain = False  # true once a run has failed, or has given other shapes
        self._results: list[Any] | None = None  # where the library keeps each shape and type, and what they should be

    @classmethod
    def of(
        cls,
        session: ctypes.c_void_p,
        feed: Mapping[str, Any],
        inputs: Sequence[Input],
        output_names: Sequence[str] | None,
        outputs: Sequence[Binding],
    ) -> "Repeat | None":
        """Returns None unless the run that has just ended was tiny, and took and gave plain arrays."""
        arrays: list[Any] = [feed.get(each.port.name) for each in inputs] + [each.value for each in outputs]
        if lib.lt_session_summary(session).contents.estimated_seconds > _MOST_SECONDS or len(set(outputs)) < len(
            outputs
        ):
            return None
        if any(type(array) is not np.ndarray for array in arrays) or any(
            each.port.form for each in (*inputs, *outputs)
        ):
            return None
        return cls(session, inputs, output_names, outputs) if sum(a.nbytes for a in arrays) < _MOST_BYTES else None

    def _bind(self) -> list[Any]:
        for index, array in zip(self._indices[0], self._inputs.values(), strict=True):
            tensor = DTYPES.index(array.dtype.name), lt_shape.of(array.shape), array.ctypes.data
            call(lib.lt_bind_input_memory, self._session, index, *tensor)
        results = [lib.lt_session_result(self._session, index).contents for index in self._indices[1]]
        expected = [(result.shape, bytes(result.shape), result, result.dtype) for result in results]
        for index, array in zip(self._indices[1], self._outputs, strict=True):
            call(lib.lt_bind_output_memory, self._session, index, array.ctypes.data, array.nbytes)
        return expected

    def run(self, output_names: Sequence[str] | None, feed: Mapping[str, Any]) -> list[Any] | None:
        """Returns None if this call or its result differs, or if it fails. The ordinary way then deals with it."""
        if type(feed) is not dict or len(feed) != len(self._inputs) or output_names != self._names:
            return None
        for name, buffer in self._inputs.items():
            given = feed.get(name)
            if type(given) is not np.ndarray or given.shape != buffer.shape or given.dtype != buffer.dtype:
                return None
            buffer[...] = given
        if self._results is None:
            self._results = self._bind()
        self.ran_in_vain = lib.lt_session_run(self._session, None, self._error) != Status.OK
        for shape, dims, result, dtype in self._results:
            self.ran_in_vain |= bytes(shape) != dims or result.dtype != dtype
        return None if self.ran_in_vain else [array.copy() for array in self._outputs]

"""Checks `Session`'s keywords for pre- and postprocessing, and passes them on to the library."""

import copy
import ctypes
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ._bindings import Port, check_names
from ._native import (
    EVERY_TENSOR,
    EXACTLY_ZERO,
    MAX_RANK,
    TensorLayout,
    call,
    lib,
    lt_channel_values,
    lt_image_size,
    lt_input_processing,
    lt_output_processing,
    lt_shape,
    lt_windows,
)
from .errors import UsageError

_Value = TypeVar("_Value")
ByName: TypeAlias = _Value | Mapping[str, _Value] | None
LayoutName = Literal["channels-first", "channels-last"]

_LAYOUTS = {"channels-first": TensorLayout.CHANNELS_FIRST, "channels-last": TensorLayout.CHANNELS_LAST}


def _numbers(keyword: str, given: ArrayLike) -> list[float]:
    try:
        values = np.asarray(given, np.float64).squeeze()
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim > 1 or values.size == 0:
        raise UsageError(f"{keyword} is a number, or one for each channel; not {given!r}")
    return list(map(float, values.flat))


def _is_count(given: Any) -> bool:
    return isinstance(given, numbers.Integral) and not isinstance(given, bool) and 0 < int(given) < 2**31


def _checked(keyword: str, given: Any) -> Any:
    if keyword in ("resize", "crop"):
        sides = list(given) if isinstance(given, tuple | list) else [given]
        if len(sides) not in (1, 2) or not all(map(_is_count, sides)):
            raise UsageError(f"{keyword} is a positive whole number, or a height and a width; not {given!r}")
        return lt_image_size(*map(int, sides))
    if keyword == "layout":
        if not isinstance(given, str) or given not in _LAYOUTS:
            raise UsageError(f"the layout is 'channels-last' or 'channels-first', not {given!r}")
        return _LAYOUTS[given]
    if keyword == "pad_to":
        if not _is_count(given):
            raise UsageError(f"pad_to is a positive whole number, not {given!r}")
        return int(given)
    if keyword == "channel_axis":
        if isinstance(given, bool) or not isinstance(given, numbers.Integral) or abs(int(given)) > MAX_RANK:
            raise UsageError(f"channel_axis is the number of an axis, not {given!r}")
        return int(given)
    return _numbers(keyword, given)


def _windows(window: Any, overlap: Any) -> lt_windows | None:
    if window is None:
        if overlap is not None:
            raise UsageError("overlap needs a window")
        return None
    sizes = window if isinstance(window, tuple | list) else [window]
    if not sizes or not all(isinstance(size, int | np.integer) and 0 < size < 2**63 for size in sizes):
        raise UsageError(f"a window is a positive size for each spatial axis, or one for all; not {window!r}")
    if overlap is not None and not (isinstance(overlap, numbers.Real) and 0 <= float(overlap) < 1):
        raise UsageError(f"the overlap is at least 0 and less than 1, not {overlap!r}")
    return lt_windows(shape=lt_shape.of(sizes), overlap=0 if overlap is None else float(overlap) or EXACTLY_ZERO)


def _member(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return lt_channel_values((ctypes.c_double * len(value))(*value), len(value))


def _indexed(by_name: Mapping[str | None, Any], ports: Mapping[str, Port]) -> Iterator[tuple[int, Any]]:
    for name, value in by_name.items():
        if name is None or name in ports:
            yield EVERY_TENSOR if name is None else ports[name].index, value


class Processing:
    """A checked copy of the keywords. Each maps tensors' names to values, and None to the value for all tensors."""

    def __init__(self, argmax: bool | str | Sequence[str], **keywords: Any) -> None:
        self.keywords = copy.deepcopy({"argmax": argmax, **keywords})  # for pickling
        self._windows = _windows(keywords.pop("window"), keywords.pop("overlap"))
        self._settings: dict[str, dict[str | None, Any]] = {}
        for keyword, given in keywords.items():
            by_name = given if isinstance(given, Mapping) else {None: given}
            self._settings[keyword] = {name: _checked(keyword, v) for name, v in by_name.items() if v is not None}
        self._channel_axes = self._settings.pop("channel_axis")
        if not isinstance(argmax, bool | str | list | tuple):
            raise UsageError(f"argmax is True or a list of outputs' names, not {argmax!r}")
        names = [None] * argmax if isinstance(argmax, bool) else [argmax] if isinstance(argmax, str) else argmax
        self._settings["argmax"] = dict.fromkeys(names, True)

    def apply(self, session: ctypes.c_void_p, inputs: Mapping[str, Port], outputs: Mapping[str, Port]) -> None:
        check_names("input or output", [name for name in self._channel_axes if name is not None], {**inputs, **outputs})
        for name, axis in self._channel_axes.items():
            call(lib.lt_set_channel_axis, session, None if name is None else name.encode(), axis)
        for keyword, by_name in self._settings.items():
            for_inputs, for_outputs = keyword != "argmax", keyword in ("layout", "argmax")
            kind = " or ".join(["input"] * for_inputs + ["output"] * for_outputs)
            ports = {**(inputs if for_inputs else {}), **(outputs if for_outputs else {})}
            check_names(kind, [name for name in by_name if name is not None], ports)
            for index, value in _indexed(by_name, inputs) if for_inputs else ():
                call(lib.lt_process_input, session, index, lt_input_processing(**{keyword: _member(value)}))
            for index, value in _indexed(by_name, outputs) if for_outputs else ():
                call(lib.lt_process_output, session, index, lt_output_processing(**{keyword: value}))
        if self._windows:
            call(lib.lt_set_windows, session, self._windows)
